# Values for `helm lint`: the chart installed alone, next to an operator that it does not own.
image: {repository: localhost/bookend}
plan:
  defaults:
    - object: {apiVersion: example.com/v1, kind: Config, metadata: {name: default}}
      warnOnDelete: true
  teardown:
    stages:
      - name: defaults
        delete: [{defaults: true}]
      - name: operator
        stop: [{resource: deployments.apps, names: [operator]}]
      - name: widgets
        release: [{resource: widgets.example.com, namespaces: ["*"]}]
        finalizers: [example.com/cleanup]
