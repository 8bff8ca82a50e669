bookend:
  image: {repository: localhost/bookend, tag: test}
  crds: {files: [definitions/*.yaml]}
  sidecar: {serviceAccountName: networks-operator}
  plan:
    teardown:
      stages:
        # A running operator would put its finalizers straight back.
        - name: operator
          stop:
            - {resource: deployments.apps, names: [networks-operator]}
        # `release` sends no delete. The sidecar runs this stage too, on a final shutdown.
        - name: networks
          release:
            - {resource: ethernetnetworks.net.example.com, namespaces: ["*"]}
            - {resource: bridgenetworks.net.example.com, namespaces: ["*"]}
            - {resource: addresspools.net.example.com, scope: cluster}
          finalizers: [net.example.com/attachment, net.example.com/pool]
