{{- /* As a dependency this renders nothing: a subchart sees neither the host's name nor its values. */}}
{{- if .Chart.IsRoot }}
{{ include "bookend.hooks" . }}
{{- with and .Values.sidecar.podTemplate (include "bookend.sidecar" .) }}
---
# kustomize copies the container into the operator's workload, and leaves this object out.
apiVersion: v1
kind: PodTemplate
metadata:
  name: bookend-sidecar
  annotations: {config.kubernetes.io/local-config: "true"}
template:
  spec:
    initContainers: {{- . | nindent 6 }}
{{- end }}
{{- end }}
