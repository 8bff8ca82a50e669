bookend:
  image: {repository: localhost/bookend, tag: test}
  sidecar: {serviceAccountName: csi-driver-operator}
  # A string, so that it can use the release's namespace.
  plan: |
    defaults:
      # Created once and then the user's to edit. Helm would undo the edits at each upgrade.
      - object:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: csi-driver-config}
          data: {node.image: "localhost/busybox:lab", logLevel: info}
        warnOnDelete: true

    # There are no stages. Teardown deletes the defaults, and a parent's dependents before it.

    sidecar:
      parents:
        - select: {resource: configmaps, names: [csi-driver-config]}
          finalizer: csi.example.com/driver
          # Created in this order and deleted in reverse, so the pods go before what they need.
          dependents:
            # Skipped, with a warning, outside OpenShift.
            - object:
                apiVersion: security.openshift.io/v1
                kind: SecurityContextConstraints
                metadata: {name: disk.csi.example.com}
                allowHostDirVolumePlugin: true
                allowHostIPC: false
                allowHostNetwork: false
                allowHostPID: false
                allowHostPorts: false
                allowPrivilegedContainer: true
                readOnlyRootFilesystem: false
                runAsUser: {type: RunAsAny}
                seLinuxContext: {type: RunAsAny}
                seccompProfiles: [runtime/default]
                users: ["system:serviceaccount:{{ .Release.Namespace }}:csi-driver-node"]
            - object:
                apiVersion: storage.k8s.io/v1
                kind: CSIDriver
                metadata: {name: disk.csi.example.com}
                spec: {attachRequired: false}
            - object:
                apiVersion: apps/v1
                kind: DaemonSet
                metadata: {name: csi-driver-node}
                spec:
                  selector:
                    matchLabels: {app.kubernetes.io/name: csi-driver-node}
                  template:
                    metadata:
                      labels: {app.kubernetes.io/name: csi-driver-node}
                    spec:
                      serviceAccountName: csi-driver-node
                      containers:
                        - name: node
                          image: '${parent.data["node.image"]}'
                          command: [/bin/sh, -c, "trap exit TERM; /bin/sleep 2147483647 & wait"]
                          env:
                            - {name: LOG_LEVEL, value: "${parent.data.logLevel}"}
                          securityContext:
                            allowPrivilegeEscalation: false
                            capabilities: {drop: [ALL]}
                            runAsNonRoot: true
                            runAsUser: 65532
                            seccompProfile: {type: RuntimeDefault}
