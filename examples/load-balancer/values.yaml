bookend:
  image: {repository: localhost/bookend, tag: test}
  sidecar: {serviceAccountName: load-balancer-operator}
  plan:
    # There are no stages. Teardown deletes the DaemonSets and takes the finalizer off the Services.
    sidecar:
      parents:
        - select:
            resource: services
            namespaces: ["*"]
            where: {spec.type: LoadBalancer, spec.loadBalancerClass: example.com/balancer}
          finalizer: example.com/balancer
          dependents:
            # In the release's namespace. The UID keeps Services of the same name apart.
            - object:
                apiVersion: apps/v1
                kind: DaemonSet
                metadata: {name: "lb-${parent.metadata.uid}"}
                spec:
                  selector:
                    matchLabels: {example.com/service: "${parent.metadata.uid}"}
                  template:
                    metadata:
                      labels: {example.com/service: "${parent.metadata.uid}"}
                    spec:
                      automountServiceAccountToken: false
                      containers:
                        - name: proxy
                          image: localhost/busybox:lab
                          command: [/bin/sh, -c, "trap exit TERM; /bin/sleep 2147483647 & wait"]
                          env:
                            - name: BACKEND
                              value: "${parent.spec.clusterIP}:${parent.spec.ports[0].port}"
                          ports:
                            - containerPort: "${parent.spec.ports[0].port}"
                          securityContext:
                            allowPrivilegeEscalation: false
                            capabilities: {drop: [ALL]}
                            runAsNonRoot: true
                            runAsUser: 65532
                            seccompProfile: {type: RuntimeDefault}
