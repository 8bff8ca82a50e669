bookend:
  image: {repository: localhost/bookend, tag: test}
  crds: {files: [definitions/*.yaml]}
  sidecar: {serviceAccountName: image-sets-operator}
  plan:
    defaults:
      # The chart's own choice of images, so an upgrade brings the new ones.
      - object:
          apiVersion: v1
          kind: ConfigMap
          metadata: {name: default-images}
          data: {plugin: "plugin:1.0", registrar: "registrar:1.0"}
        update: apply
      # The user's to edit, and back at once if it is deleted.
      - object:
          apiVersion: csi.example.com/v1
          kind: OperatorConfig
          metadata: {name: default}
          spec:
            driverSpecDefaults:
              imageSet: {name: default-images}
        restore: true

    sidecar:
      references:
        # A driver's own image set wakes that driver.
        - select: {resource: drivers.csi.example.com, namespaces: ["*"]}
          configMap: spec.imageSet.name
        # The operator-wide one wakes them all.
        - select: {resource: operatorconfigs.csi.example.com}
          configMap: spec.driverSpecDefaults.imageSet.name
          touch:
            - {resource: drivers.csi.example.com, namespaces: ["*"]}
