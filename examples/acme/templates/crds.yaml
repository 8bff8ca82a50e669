{{- range $plural, $kind := dict "networks" "Network" "operatorconfigs" "OperatorConfig" "policies" "Policy" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.{{ $.Values.group }}
  annotations:
    # Deleting a CRD deletes users' objects with it.
    helm.sh/resource-policy: keep
spec:
  group: {{ $.Values.group }}
  scope: Namespaced
  names:
    kind: {{ $kind }}
    plural: {{ $plural }}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
