{{- define "acme.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* The name of cluster-scoped objects, which no other release can have. */}}
{{- define "acme.clusterName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}
{{- end }}

{{- define "acme.labels" -}}
app.kubernetes.io/name: acme
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
