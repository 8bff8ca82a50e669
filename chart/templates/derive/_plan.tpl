{{/* Sets `plan`, `text`, `name` and `namespace` in $b. */}}
{{- define "bookend.internal.loadPlan" -}}
  {{- $key := printf "%splan" .prefix -}}
  {{- $plan := .values.plan | default dict -}}
  {{- $source := "" -}}
  {{- if kindIs "string" $plan -}}
    {{- $source = tpl $plan .root -}}
    {{- $plan = fromYaml $source | default dict -}}
    {{- with $plan.Error -}}
      {{- fail (printf "%s: not a YAML map once templated: %s" $key .) -}}
    {{- end -}}
    {{- include "bookend.internal.validate" (list $plan $key) -}}
  {{- end -}}
  {{- include "bookend.internal.refuseViolation" (list .data.rules $plan $key) -}}

  {{- /* The host's name is part of it, since hosts under one umbrella share a release. */ -}}
  {{- $name := .root.Release.Name -}}
  {{- if and .prefix (ne $name .root.Chart.Name) -}}
    {{- $name = printf "%s-%s" $name .root.Chart.Name -}}
  {{- end -}}
  {{- $filled := dict "version" 1 "name" (include "bookend.internal.label" (list $name 63)) "namespace" .root.Release.Namespace -}}
  {{- range keys $plan -}}
    {{- $_ := unset $filled . -}}
  {{- end -}}
  {{- $plan = deepCopy $plan -}}
  {{- range $field, $value := $filled -}}
    {{- $_ := set $plan $field $value -}}
  {{- end -}}

  {{- /*
  Helm parses every number as a float. So a string is passed on as written, with our keys put in,
  wherever that reads back as the same plan: after a block map, or at the start of a flow map.
  */ -}}
  {{- $text := "" -}}
  {{- if $source -}}
    {{- $block := printf "%s\n%s\n" (trimSuffix "\n" $source) (toYaml $filled) -}}
    {{- $flow := printf "%s,%s" (toJson $filled | trimSuffix "}") (trim $source | trimPrefix "{") -}}
    {{- range list $source $block $flow -}}
      {{- if and (not $text) (eq (fromYaml . | toJson) (toJson $plan)) -}}
        {{- $text = . -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if not $text -}}
    {{- include "bookend.internal.refuseRounded" (list $plan $key) -}}
    {{- $text = printf "%s\n" (toYaml $plan) -}}
  {{- end -}}

  {{- /* Linux caps `BOOKEND_PLAN=...` and its final NUL at 128 KiB. Past that no container starts. */ -}}
  {{- if gt (len $text) 131058 -}}
    {{- fail (printf "%s: %d bytes, but an environment variable holds at most 131058; move large objects into templates" $key (len $text)) -}}
  {{- end -}}
  {{- $_ := set . "plan" $plan -}}
  {{- $_ := set . "text" $text -}}
  {{- $_ := set . "name" $plan.name -}}
  {{- $_ := set . "namespace" $plan.namespace -}}
{{- end -}}

{{/* (value, key): fails on a number that Helm may have rounded, 2^53 or more. */}}
{{- define "bookend.internal.refuseRounded" -}}
  {{- $value := index . 0 -}}
  {{- $key := index . 1 -}}
  {{- if kindIs "float64" $value -}}
    {{- if or (ge $value 9007199254740992.0) (le $value -9007199254740992.0) -}}
      {{- fail (printf "%s: Helm rounds a number this large; write the plan as a string (plan: |), which is passed on as written" $key) -}}
    {{- end -}}
  {{- else if kindIs "map" $value -}}
    {{- range $field, $item := $value -}}
      {{- include "bookend.internal.refuseRounded" (list $item (printf "%s.%s" $key $field)) -}}
    {{- end -}}
  {{- else if kindIs "slice" $value -}}
    {{- range $i, $item := $value -}}
      {{- include "bookend.internal.refuseRounded" (list $item (printf "%s[%d]" $key $i)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* It owns the record and the Lease, takes the skip annotation, and is what `--release` reads. */}}
{{- define "bookend.internal.planConfigMap" }}
---
apiVersion: v1
kind: ConfigMap
data: {{- dict "plan.yaml" .text | toYaml | nindent 2 }}
{{ include "bookend.internal.metadata" (list . (dict
     "name" (printf "%s-bookend-plan" .name) "namespace" .namespace "component" "plan"
     "labels" (dict "bookend.dev/role" "plan" "bookend.dev/release" .root.Release.Name)
     "annotations" (dict "bookend.dev/install-jobs" (include "bookend.internal.installJobNames" .)
                         "bookend.dev/tracks-install" (toString .tracks)))) }}
{{ end -}}
