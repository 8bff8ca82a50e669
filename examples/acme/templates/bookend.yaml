{{- if .Values.bookend.enabled }}
{{ include "bookend.hooks" . }}
{{- end }}
