defaults:
  - object: {apiVersion: acme.io/v1, kind: Network, metadata: {name: default}}

teardown:
  stages:
    - name: operator
      stop: [{resource: deployments.apps, names: [acme-controller-manager]}]
    - name: networks
      release: [{resource: networks.acme.io, namespaces: ["*"]}]
      finalizers: [acme.io/cleanup]
    - name: defaults
      delete: [{defaults: true}]

sidecar:
  parents:
    - select: {resource: networks.acme.io, namespaces: ["*"]}
      finalizer: acme.io/routes
      dependents:
        - object: {apiVersion: v1, kind: ConfigMap, metadata: {name: "routes-${parent.metadata.uid}"}}
