# Everything but the CRDs and the namespace, since deleting those deletes users' objects with them.
resources: [../bookend]
patches:
  - target: {kind: CustomResourceDefinition|Namespace}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: Any
      metadata: {name: any}
