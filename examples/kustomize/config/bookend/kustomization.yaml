# bookend's objects stay outside ../default, whose namePrefix and namespace would rename and move them.
resources:
  - ../default
  - generated.yaml

# Adds the sidecar to the operator's pod.
replacements:
  - source: {kind: PodTemplate, name: bookend-sidecar, fieldPath: template.spec.initContainers.0}
    targets:
      - select: {kind: Deployment, name: acme-controller-manager}
        fieldPaths: ["spec.template.spec.initContainers.[name=bookend]"]
        options: {create: true}
