{{/* ($b, mode, the mode's own env, resources): the fields that every bookend container has. */}}
{{- define "bookend.internal.container" -}}
{{- $b := index . 0 -}}
name: bookend
image: {{ include "bookend.internal.image" $b | toJson }}
imagePullPolicy: {{ $b.values.image.pullPolicy }}
args: [{{ index . 1 }}]
env:
  {{- /* The kubelet expands $(VAR) and turns $$ into $. */}}
  - name: BOOKEND_PLAN
    value: {{ replace "$" "$$" $b.text | toJson }}
  - name: BOOKEND_RELEASE
    value: {{ toJson $b.root.Release.Name }}
  - name: BOOKEND_TERMINATION_LOG
    value: /dev/termination-log
  {{- concat (index . 2) ($b.values.env | default list) | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with index . 3 }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $b.values.securityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "bookend.internal.image" -}}
  {{- $image := .values.image -}}
  {{- $path := required (printf "%simage.repository: name the repository that you pushed the bookend image to" .prefix) $image.repository -}}
  {{- with (.values.global | default dict).imageRegistry | default $image.registry -}}
    {{- /* As in a container runtime, a first part with a dot or a port, or localhost, is a registry. */ -}}
    {{- $path = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $path "") -}}
  {{- end -}}
  {{- if $image.digest -}}
    {{- printf "%s@%s" $path $image.digest -}}
  {{- else -}}
    {{- printf "%s:%s" $path (required (printf "%simage.tag: give a tag or a digest" .prefix) $image.tag) -}}
  {{- end -}}
{{- end -}}
