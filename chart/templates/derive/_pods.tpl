{{/* The settings of the Jobs' pods and of the sidecar that take more than a look at one value. */}}

{{/*
(bookend, mode): the container's resources as JSON, with each `auto` filled in. A quota wants every figure set,
and a LimitRange may want a minimum, and a limit of at most twice the request. Beside a figure that
the user has set, a request is the least that will do, and the CPU has no limit. Nor has the
sidecar's, which would slow a shutdown that has only the grace period.
*/}}
{{- define "bookend.internal.resources" -}}
  {{- $values := .bookend.values -}}
  {{- $isSidecar := eq .mode "sidecar" -}}
  {{- $resources := deepCopy (and $isSidecar $values.sidecar.resources | default $values.resources | default dict) -}}
  {{- $requests := $resources.requests | default dict -}}
  {{- $limits := $resources.limits | default dict -}}
  {{- $figures := dict
        "cpu" (dict "least" "10m" "request" "200m" "limit" "200m")
        "memory" (dict "least" "32Mi" "request" "64Mi" "limit" "128Mi") -}}
  {{- range $name, $auto := $figures -}}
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
  {{- toJson $resources -}}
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

{{/* A list of {name}, as JSON. */}}
{{- define "bookend.internal.imagePullSecrets" -}}
  {{- $secrets := list -}}
  {{- range concat ((.values.global | default dict).imagePullSecrets | default list) (.values.imagePullSecrets | default list) -}}
    {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
  {{- end -}}
  {{- uniq $secrets | toJson -}}
{{- end -}}

{{/* (bookend, mode): the time for a pod to start, the phase's timeout, and 15 s for bookend to write its report. */}}
{{- define "bookend.internal.deadlineSeconds" -}}
  {{- $timeout := (get .bookend.plan .mode | default dict).timeout | default "4m" -}}
  {{- /* Adding a duration to the epoch is the one way to have Helm parse it. */ -}}
  {{- $seconds := toDate "2006Z07" "1970Z" | mustDateModify $timeout | unixEpoch -}}
  {{- add .bookend.values.jobs.startupSeconds $seconds 15 -}}
{{- end -}}

{{/* Takes a text, and quotes it for a variable or an argument. The kubelet expands $(VAR) and turns $$ into $. */}}
{{- define "bookend.internal.literal" -}}
  {{- replace "$" "$$" . | toJson -}}
{{- end -}}
