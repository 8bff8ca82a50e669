{{/* Sets `plan`, `text`, `name` and `namespace`. */}}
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
    {{- /* Helm has held a map against values.schema.json, and cannot do that for a string. */ -}}
    {{- $schema := include "bookend.internal.schema" . | fromJson -}}
    {{- include "bookend.internal.refuseViolation" (dict "schema" $schema "value" $plan "key" $key) -}}
  {{- end -}}
  {{- include "bookend.internal.refuseViolation" (dict "schema" .data.rules "value" $plan "key" $key) -}}

  {{- /* The host's name is part of it, since hosts under one umbrella share a release. */ -}}
  {{- $name := .root.Release.Name -}}
  {{- if and .prefix (ne $name .root.Chart.Name) -}}
    {{- $name = printf "%s-%s" $name .root.Chart.Name -}}
  {{- end -}}
  {{- $filled := dict "version" 1 "name" (include "bookend.internal.dnsLabel" (dict "text" $name "length" 63)) "namespace" .root.Release.Namespace -}}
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
    {{- $expected := toJson $plan -}}
    {{- range list $source $block $flow -}}
      {{- if and (not $text) (eq (fromYaml . | toJson) $expected) -}}
        {{- $text = . -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if not $text -}}
    {{- include "bookend.internal.refuseRounded" (dict "value" $plan "key" $key) -}}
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
  {{- $value := .value -}}
  {{- $key := .key -}}
  {{- if kindIs "float64" $value -}}
    {{- if or (ge $value 9007199254740992.0) (le $value -9007199254740992.0) -}}
      {{- fail (printf "%s: Helm rounds a number this large; write the plan as a string (plan: |), which is passed on as written" $key) -}}
    {{- end -}}
  {{- else if kindIs "map" $value -}}
    {{- range $field, $item := $value -}}
      {{- include "bookend.internal.refuseRounded" (dict "value" $item "key" (printf "%s.%s" $key $field)) -}}
    {{- end -}}
  {{- else if kindIs "slice" $value -}}
    {{- range $i, $item := $value -}}
      {{- include "bookend.internal.refuseRounded" (dict "value" $item "key" (printf "%s[%d]" $key $i)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* Only the install hook undoes a `stop` or a `disarm` of the prepare hook. */}}
{{- define "bookend.internal.refuseLastingPause" -}}
  {{- range $i, $stage := (.plan.prepare | default dict).stages -}}
    {{- if and (or $stage.stop $stage.disarm) (not $.values.install.enabled) -}}
      {{- fail (printf "%splan.prepare.stages[%d]: only the install hook undoes this, so it needs install.enabled" $.prefix $i) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
