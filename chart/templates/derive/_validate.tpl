{{/*
A bad plan that reaches the cluster fails the install hook and then the teardown hook too, so it is
worth catching at render.
*/}}

{{/* (plan, key). Helm holds a map against values.schema.json. This does the same for a string. */}}
{{- define "bookend.internal.validate" -}}
  {{- include "bookend.internal.refuseViolation" (prepend . (include "bookend.internal.schema" . | fromJson)) -}}
{{- end -}}

{{/* (schema, value, key): fails with the first way in which the value breaks the schema. */}}
{{- define "bookend.internal.refuseViolation" -}}
  {{- $schema := index . 0 -}}
  {{- with include "bookend.internal.violation" (prepend . $schema.definitions) -}}
    {{- fail (splitList "\n" . | first) -}}
  {{- end -}}
{{- end -}}

{{/*
(definitions, schema, value, key): a line for each way in which the value breaks the schema.
A schema with an `errorMessage` gives that one line in their place.
*/}}
{{- define "bookend.internal.violation" -}}
  {{- $schema := index . 1 -}}
  {{- $found := include "bookend.internal.keywords" . -}}
  {{- if and $found $schema.errorMessage -}}
    {{- printf "%s%s: %s\n" (index . 3) ($schema.errorPath | default "") $schema.errorMessage -}}
  {{- else -}}
    {{- $found -}}
  {{- end -}}
{{- end -}}

{{/* The same, keyword by keyword. It knows those that the binary's schemas use, and a test keeps it so. */}}
{{- define "bookend.internal.keywords" -}}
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
    {{- else if and (eq $type "array") (hasKey $schema "maxItems") (gt (len $value) (int $schema.maxItems)) -}}
      {{- $problems = append $problems "has too many items" -}}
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

  {{- if and (eq $type "array") $schema.contains -}}
    {{- $found := false -}}
    {{- range $value -}}
      {{- $found = or $found (not (include "bookend.internal.violation" (list $definitions $schema.contains . $key))) -}}
    {{- end -}}
    {{- if not $found -}}
      {{- printf "%s: lacks an item\n" $key -}}
    {{- end -}}
  {{- end -}}
  {{- if and $schema.not (not (include "bookend.internal.violation" (list $definitions $schema.not $value $key))) -}}
    {{- printf "%s: is not allowed\n" $key -}}
  {{- end -}}
  {{- range $schema.allOf -}}
    {{- include "bookend.internal.violation" (list $definitions . $value $key) -}}
  {{- end -}}
  {{- /* If no alternative fits, the one that got furthest explains. */ -}}
  {{- $failures := list -}}
  {{- range $schema.anyOf | default $schema.oneOf -}}
    {{- $failures = append $failures (include "bookend.internal.violation" (list $definitions . $value $key)) -}}
  {{- end -}}
  {{- if and $schema.oneOf (gt (sub (len $failures) (len (compact $failures))) 1) -}}
    {{- printf "%s: fits more than one form\n" $key -}}
  {{- else if and $failures (not (has "" $failures)) -}}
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
