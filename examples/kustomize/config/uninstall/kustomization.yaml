# Everything but the CRDs, since deleting a CRD deletes every user's object of its kind.
resources: [../bookend]
patches:
  - target: {kind: CustomResourceDefinition}
    patch: |
      $patch: delete
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: any}
