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

{{/* The demo also installs this chart without bookend, or with a drafted plan. Your own chart needs no such fallback. */}}
{{- define "acme.makesCertificate" -}}
{{ if not (and .Values.bookend.enabled (contains "certificates:" (toString .Values.bookend.plan))) }}true{{ end }}
{{- end }}

{{- define "acme.secret" -}}
{{ include "acme.name" . }}-{{ if include "acme.makesCertificate" . }}fallback-{{ end }}tls
{{- end }}
