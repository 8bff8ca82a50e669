{{- /* As a dependency this renders nothing: a subchart sees neither the host's name nor its values. */}}
{{- if .Chart.IsRoot }}
{{ include "bookend.hooks" . }}
{{- end }}
