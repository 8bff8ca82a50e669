# Has v2 alone.
bookend:
  crds: {files: [definitions/3.yaml], version: 3.0.0}
  plan:
    prepare:
      stages:
        # Before the CRD drops v1. This covers a cluster where the migration of release 2 did not
        # finish, and the objects that users have written through v1 since.
        - name: storage
          migrate: [{resource: networks.acme.io}]
