{{/* ($b, mode, the mode's own env): the fields that every bookend container has. */}}
{{- define "bookend.internal.container" -}}
{{- $b := index . 0 -}}
{{- $mode := index . 1 -}}
{{- $args := list $mode -}}
{{- range (get $b.values $mode | default dict).skip -}}
  {{- $args = append $args (printf "--skip=%s" . | toJson) -}}
{{- end -}}
{{- $image := include "bookend.internal.image" $b -}}
{{- if eq $mode "prepare" -}}
  {{- $args = concat $args $b.crds.args -}}
  {{- $image = $b.crds.image | default $image -}}
{{- end -}}
name: bookend
image: {{ toJson $image }}
imagePullPolicy: {{ $b.values.image.pullPolicy }}
args: [{{ join ", " $args }}]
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
{{- with include "bookend.internal.resources" (list $b $mode) | fromYaml }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $b.values.securityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
($b, mode): the container's resources, with each `auto` filled in. A quota wants every figure set,
and a LimitRange may want a minimum, and a limit of at most twice the request. Beside a figure that
the user has set, a request is the least that will do, and the CPU has no limit. Nor has the
sidecar's, which would slow a shutdown that has only the grace period.
*/}}
{{- define "bookend.internal.resources" -}}
  {{- $values := (index . 0).values -}}
  {{- $isSidecar := eq (index . 1) "sidecar" -}}
  {{- $resources := deepCopy (and $isSidecar $values.sidecar.resources | default $values.resources | default dict) -}}
  {{- $requests := $resources.requests | default dict -}}
  {{- $limits := $resources.limits | default dict -}}
  {{- range $name, $auto := dict "cpu" (dict "least" "10m" "request" "200m" "limit" "200m") "memory" (dict "least" "32Mi" "request" "64Mi" "limit" "128Mi") -}}
    {{- $isRequestAuto := eq (get $requests $name | toString) "auto" -}}
    {{- $isLimitAuto := eq (get $limits $name | toString) "auto" -}}
    {{- if $isRequestAuto -}}
      {{- $_ := set $requests $name (ternary $auto.request $auto.least (and $isLimitAuto (not $isSidecar))) -}}
    {{- end -}}
    {{- if and $isLimitAuto (or (and $isRequestAuto (not $isSidecar)) (eq $name "memory")) -}}
      {{- $_ := set $limits $name $auto.limit -}}
    {{- else if $isLimitAuto -}}
      {{- $_ := unset $limits $name -}}
    {{- end -}}
  {{- end -}}
  {{- toYaml $resources -}}
{{- end -}}

{{- define "bookend.internal.image" -}}
  {{- $image := .values.image -}}
  {{- $path := required (printf "%simage.repository: name the repository that you pushed the bookend image to" .prefix) $image.repository -}}
  {{- with (.values.global | default dict).imageRegistry | default $image.registry -}}
    {{- /* As in a container runtime, a first part with a dot or a port, or localhost, is a registry. */ -}}
    {{- $path = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" $path "") -}}
  {{- end -}}
  {{- /* The release's digest would override a user's tag, and their own build or copy may not have it. */ -}}
  {{- $published := splitList "@" ($image.published | default "") -}}
  {{- $digest := $image.digest | default (ternary (last $published) "" (eq (first $published) (printf "%s:%s" $path $image.tag))) -}}
  {{- if $digest -}}
    {{- printf "%s@%s" $path $digest -}}
  {{- else -}}
    {{- printf "%s:%s" $path (required (printf "%simage.tag: give a tag or a digest" .prefix) $image.tag) -}}
  {{- end -}}
{{- end -}}
