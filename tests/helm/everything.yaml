# A plan that reaches every branch of the chart's RBAC derivation. It is only rendered.
bookend:
  plan:
    installations: [{resource: statefulsets.apps, namespaces: ["*"], labels: {app: a}}]
    defaults:
      - object: {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}
      - object: {apiVersion: v1, kind: Endpoints, metadata: {name: irregular, namespace: other}}
        restore: true
      - object: {apiVersion: a.test/v1, kind: Policy, metadata: {name: kept}}
        keep: true
      - object: {apiVersion: a.test/v1, kind: Gateway, metadata: {name: dropped}}
        retired: true
        restore: true
      - object: {apiVersion: a.test/v1, kind: Mesh, metadata: {name: wide}}
        scope: cluster
      - object: {apiVersion: a.test/v1, kind: Mouse, metadata: {name: odd}}
        resource: mice.a.test
      - object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: built-in}, provisioner: a.test}
        update: replace
      - object: {apiVersion: v1, kind: Namespace, metadata: {name: scratch}}
        withContents: true
    certificates:
      - secret: tls
        service: hook
        inject:
          - {resource: validatingwebhookconfigurations.admissionregistration.k8s.io, names: [b, c]}
          - {resource: apiservices.apiregistration.k8s.io, names: [v1.c.test]}
        restart: [{resource: daemonsets.apps, names: [hook]}]
    prepare:
      refuseIf: [{name: no-legacy, resource: legacies.a.test}]
      stages:
        - {name: old, delete: [{resource: deployments.apps, names: [old]}], orphan: true}
        - {name: pause, stop: [{resource: deployments.apps, namespaces: [east], names: [paused]}]}
        - {name: storage, migrate: [{resource: networks.a.test}]}
    install:
      stages:
        - {name: ready, wait: [{defaults: true}], until: {condition: Ready}}
        - {name: nodes, strip: [{resource: nodes, all: true}], keys: [a.test/*]}
        - name: group
          release: [{resource: "*.b.test", namespaces: ["*"]}]
          finalizers: [b.test/*]
          skipIf: [{resource: others.a.test, namespaces: [north]}]
          skipUnless: [{resource: pods, labels: a=b}]
    teardown:
      refuseIf:
        - {resource: volumes.a.test, namespaces: ["*"], where: {status.state: attached}}
      refuseUnless:
        - {resource: backups.a.test, names: [last]}
      stages:
        - name: label
          patch: [{resource: nodes, labels: {a.test/agent: "true"}}, {defaults: true}]
          with: {metadata: {labels: {a.test/agent: null}}}
        - name: forced
          delete: [{resource: widgets.a.test, namespaces: [east, west], all: true}]
          force: {after: 1m, finalizers: [a.test/cleanup]}
        - name: plain
          delete:
            - {resource: widgets.a.test, namespaces: [east, north], names: [one, two]}
            - {resource: secrets, names: [token]}
            - {resource: statefulsets.apps, namespaces: [north], names: [db]}
            - {defaults: true}
        - name: operator
          stop:
            - {resource: deployments.apps, names: [operator]}
            - {resource: statefulsets.apps, namespaces: [east], labels: a=b}
            - {resource: daemonsets.apps, namespaces: [agents], names: [agent]}
        - name: webhooks
          disarm: [{resource: mutatingwebhookconfigurations.admissionregistration.k8s.io, names: [a]}]
        - name: at-shutdown
          lastInstallation: true
          release: [{resource: pools.a.test, scope: cluster}, {resource: links.a.test}]
          finalizers: [a.test/cleanup]
        - name: not-at-shutdown
          release: [{resource: routes.a.test, namespaces: ["*"]}]
          finalizers: [a.test/cleanup]
        - name: drained
          wait: [{resource: claims.a.test, namespaces: [west]}]
        - name: crds
          delete:
            - {resource: customresourcedefinitions.apiextensions.k8s.io, names: [gadgets.a.test]}
            - {resource: customresourcedefinitions.apiextensions.k8s.io, names: [gizmos.a.test], withContents: true}
    sidecar:
      onShutdown: {stages: [webhooks, at-shutdown]}
      parents:
        - select: {resource: sites.a.test, namespaces: [east, south]}
          finalizer: a.test/site
          dependents:
            - object: {apiVersion: v1, kind: Service, metadata: {name: fixed, namespace: "${parent.metadata.namespace}"}}
            - object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: "s-${parent.metadata.uid}", namespace: "${parent.spec.home}"}}
            - object: {apiVersion: a.test/v1, kind: Lock, metadata: {name: old}}
              retired: true
            - select: {resource: tickets.a.test, namespaces: [west], labels: {site: "${parent.metadata.uid}"}}
              force: {after: 1m, finalizers: [a.test/legacy]}
        - select: {resource: regions.a.test, scope: cluster, names: [main]}
          finalizer: a.test/region
          retired: true
          dependents:
            - object: {apiVersion: a.test/v1, kind: Zone, metadata: {name: zone}}
              scope: cluster
      references:
        - select: {resource: drivers.a.test, namespaces: [east]}
          configMap: spec.images
        - select: {resource: settings.a.test, names: [default]}
          configMap: spec.images
          touch: [{resource: deployments.apps, namespaces: [west], names: [agent]}]
