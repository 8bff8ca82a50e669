# What manifests.yaml is rendered from. The plan is small, and still needs each hook and the sidecar.
image: {repository: registry.example.com/bookend}
crds:
  path: /crds
  image: registry.example.com/acme-crds:1.0.0
  names: [networks.acme.io]
sidecar:
  serviceAccountName: acme-operator
  podTemplate: true
plan:
  defaults:
    - object: {apiVersion: acme.io/v1, kind: Network, metadata: {name: default}}
      warnOnDelete: true
  teardown:
    stages:
      - name: operator
        stop: [{resource: deployments.apps, names: [acme-operator]}]
      - name: networks
        release: [{resource: networks.acme.io, namespaces: ["*"]}]
        finalizers: [acme.io/cleanup]
      - name: defaults
        delete: [{defaults: true}]
