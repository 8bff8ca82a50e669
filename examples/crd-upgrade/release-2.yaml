# Serves both versions, and stores v2.
bookend:
  crds: {files: [definitions/2.yaml], version: 2.0.0}
  plan:
    install:
      stages:
        # After the upgrade, when the new operator can answer for a conversion webhook.
        - name: storage
          migrate: [{resource: networks.acme.io}]
