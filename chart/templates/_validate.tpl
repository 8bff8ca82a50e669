{{/*
A bad plan that reaches the cluster fails the install hook and then the teardown hook too, so it is
worth catching at render.
*/}}

{{/* (plan, key). Helm holds a map against values.schema.json. This does the same for a string. */}}
{{- define "bookend.internal.validate" -}}
  {{- $schema := include "bookend.internal.schema" . | fromJson -}}
  {{- with include "bookend.internal.violation" (list $schema.definitions $schema (index . 0) (index . 1)) -}}
    {{- fail (splitList "\n" . | first) -}}
  {{- end -}}
{{- end -}}

{{/*
(definitions, schema, value, key): a line for each way in which the value breaks the schema.
It knows the keywords that `bookend schema` uses, and a test keeps it so.
*/}}
{{- define "bookend.internal.violation" -}}
  {{- $definitions := index . 0 -}}
  {{- $schema := index . 1 -}}
  {{- $value := index . 2 -}}
  {{- $key := index . 3 -}}
  {{- with get $schema "$ref" -}}
    {{- $schema = get $definitions (base .) -}}
  {{- end -}}
  {{- $type := get (dict "map" "object" "slice" "array" "string" "string" "bool" "boolean" "invalid" "null") (kindOf $value) | default "number" -}}
  {{- $types := ternary $schema.type (compact (list $schema.type)) (kindIs "slice" $schema.type) -}}
  {{- $problems := list -}}

  {{- if and $types (not (has $type $types)) (not (and (eq $type "number") (has "integer" $types))) -}}
    {{- $problems = append $problems (printf "expected %s, found %s" (join " or " $types) $type) -}}
  {{- else if and (hasKey $schema "const") (not (deepEqual $value $schema.const)) -}}
    {{- $problems = append $problems (printf "expected %v" $schema.const) -}}
  {{- else if and $schema.enum (not (has $value $schema.enum)) -}}
    {{- $problems = append $problems (printf "expected %s" (join " or " $schema.enum)) -}}
  {{- else if eq $type "number" -}}
    {{- if or (and (hasKey $schema "minimum") (lt $value $schema.minimum)) (and (hasKey $schema "maximum") (gt $value $schema.maximum)) -}}
      {{- $problems = append $problems "is out of range" -}}
    {{- end -}}
  {{- else if has $type (list "object" "array" "string") -}}
    {{- if lt (len $value) (int (coalesce $schema.minItems $schema.minProperties $schema.minLength)) -}}
      {{- $problems = append $problems "is empty" -}}
    {{- else if and $schema.maxProperties (gt (len $value) (int $schema.maxProperties)) -}}
      {{- $problems = append $problems "has too many keys" -}}
    {{- else if and $schema.pattern (not (regexMatch $schema.pattern $value)) -}}
      {{- $problems = append $problems (printf "%q does not match %s" $value $schema.pattern) -}}
    {{- end -}}
  {{- end -}}
  {{- range $problems -}}
    {{- printf "%s: %s\n" $key . -}}
  {{- end -}}

  {{- if eq $type "object" -}}
    {{- $properties := $schema.properties | default dict -}}
    {{- range $field, $item := $value -}}
      {{- $rule := get $properties $field | default $schema.additionalProperties -}}
      {{- if kindIs "map" $rule -}}
        {{- include "bookend.internal.violation" (list $definitions $rule $item (printf "%s.%s" $key $field)) -}}
      {{- else if deepEqual $rule false -}}
        {{- printf "%s.%s: unknown key; expected one of %s\n" $key $field (keys $properties | sortAlpha | join ", ") -}}
      {{- end -}}
    {{- end -}}
    {{- range $schema.required -}}
      {{- if not (hasKey $value .) -}}
        {{- printf "%s: needs the key %s\n" $key . -}}
      {{- end -}}
    {{- end -}}
  {{- else if and (eq $type "array") $schema.items -}}
    {{- range $i, $item := $value -}}
      {{- include "bookend.internal.violation" (list $definitions $schema.items $item (printf "%s[%d]" $key $i)) -}}
    {{- end -}}
  {{- end -}}

  {{- range $schema.allOf -}}
    {{- include "bookend.internal.violation" (list $definitions . $value $key) -}}
  {{- end -}}
  {{- /* No two alternatives of a oneOf overlap. If none fits, the one that got furthest explains. */ -}}
  {{- $failures := list -}}
  {{- range $schema.anyOf | default $schema.oneOf -}}
    {{- $failures = append $failures (include "bookend.internal.violation" (list $definitions . $value $key)) -}}
  {{- end -}}
  {{- if and $failures (not (has "" $failures)) -}}
    {{- $expected := list -}}
    {{- $deeper := list -}}
    {{- range $failures -}}
      {{- if hasPrefix (printf "%s: expected " $key) . -}}
        {{- $expected = append $expected (regexReplaceAll "(?s)(, found |\n).*" (trimPrefix (printf "%s: expected " $key) .) "") -}}
      {{- else -}}
        {{- $deeper = append $deeper . -}}
      {{- end -}}
    {{- end -}}
    {{- first $deeper | default (printf "%s: expected %s\n" $key (uniq $expected | join " or ")) -}}
  {{- end -}}
{{- end -}}

{{/* (plan, key): the commonest mistakes that a schema cannot express. `bookend check` finds all. */}}
{{- define "bookend.internal.checkStages" -}}
  {{- $plan := index . 0 -}}
  {{- $stagesKey := printf "%s.teardown.stages" (index . 1) -}}
  {{- $stages := ($plan.teardown | default dict).stages -}}
  {{- $placed := false -}}
  {{- range $i, $stage := $stages -}}
    {{- $key := printf "%s[%d]" $stagesKey $i -}}
    {{- $verbs := pick $stage "delete" "release" "stop" "disarm" "patch" "wait" | keys -}}
    {{- if ne (len $verbs) 1 -}}
      {{- fail (printf "%s: a stage has exactly one of delete, release, stop, disarm, patch and wait" $key) -}}
    {{- end -}}
    {{- $verb := first $verbs -}}
    {{- with get (dict "release" "finalizers" "patch" "with") $verb -}}
      {{- if not (get $stage .) -}}
        {{- fail (printf "%s: a %s stage needs `%s`" $key $verb .) -}}
      {{- end -}}
    {{- end -}}
    {{- range $j, $selector := get $stage $verb -}}
      {{- if or .defaults .dependents -}}
        {{- $placed = or $placed (and .defaults (eq $verb "delete")) -}}
      {{- else if not .resource -}}
        {{- fail (printf "%s.%s[%d]: needs the key `resource`" $key $verb $j) -}}
      {{- else if not (or .names .labels .where .all (has $verb (list "release" "wait"))) -}}
        {{- fail (printf "%s.%s[%d]: this takes all %s: add `names`, `labels` or `where`, or confirm with `all: true`" $key $verb $j .resource) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range $plan.defaults -}}
    {{- if and $stages (not $placed) (not .keep) -}}
      {{- fail (printf "%s: the plan has defaults, so a stage has to place them: `delete: [{defaults: true}]`" $stagesKey) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
