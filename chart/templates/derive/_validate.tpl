{{/*
A JSON Schema validator. A bad plan that reaches the cluster fails the install hook and then the
teardown hook too, so it is worth catching at render. It knows the keywords that the binary's schemas
use, and a test keeps it so.

It runs for every node of the plan and is the dearest part of a render. A call of a function costs far
more than a look at a field, so each keyword is first looked for.
*/}}

{{/* (schema, value, key): fails with the first way in which the value breaks the schema. */}}
{{- define "bookend.internal.refuseViolation" -}}
  {{- with include "bookend.internal.violations" (dict "definitions" .schema.definitions "schema" .schema "value" .value "key" .key) -}}
    {{- fail (splitList "\n" . | first) -}}
  {{- end -}}
{{- end -}}

{{/*
(definitions, schema, value, key): a line for each way in which the value breaks the schema.
A schema with an `errorMessage` gives that one line in their place.
*/}}
{{- define "bookend.internal.violations" -}}
  {{- $definitions := .definitions -}}
  {{- $schema := .schema -}}
  {{- $value := .value -}}
  {{- $key := .key -}}
  {{- with get $schema "$ref" -}}
    {{- $schema = get $definitions (base .) -}}
  {{- end -}}

  {{- if $schema.errorMessage -}}
    {{- if include "bookend.internal.violations" (dict "definitions" $definitions "schema" (omit $schema "errorMessage") "value" $value "key" $key) -}}
      {{- printf "%s%s: %s\n" $key ($schema.errorPath | default "") $schema.errorMessage -}}
    {{- end -}}
  {{- else -}}
    {{- $type := kindOf $value -}}
    {{- if eq $type "map" -}}{{- $type = "object" -}}
    {{- else if eq $type "string" -}}
    {{- else if eq $type "slice" -}}{{- $type = "array" -}}
    {{- else if eq $type "bool" -}}{{- $type = "boolean" -}}
    {{- else if eq $type "invalid" -}}{{- $type = "null" -}}
    {{- else -}}{{- $type = "number" -}}
    {{- end -}}

    {{- /* The value itself. */ -}}
    {{- $problem := "" -}}
    {{- if $schema.type -}}
      {{- if not (deepEqual $schema.type $type) -}}
        {{- $types := ternary $schema.type (list $schema.type) (kindIs "slice" $schema.type) -}}
        {{- if not (or (has $type $types) (and (eq $type "number") (has "integer" $types))) -}}
          {{- $problem = printf "expected %s, found %s" (join " or " $types) $type -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
    {{- if $problem -}}
    {{- else if and (hasKey $schema "const") (not (deepEqual $value $schema.const)) -}}
      {{- $problem = printf "expected %v" $schema.const -}}
    {{- else if and $schema.enum (not (has $value $schema.enum)) -}}
      {{- $problem = printf "expected %s" (join " or " $schema.enum) -}}
    {{- else if eq $type "object" -}}
      {{- if and $schema.minProperties (lt (len $value) (int $schema.minProperties)) -}}
        {{- $problem = "is empty" -}}
      {{- else if and $schema.maxProperties (gt (len $value) (int $schema.maxProperties)) -}}
        {{- $problem = "has too many keys" -}}
      {{- end -}}
    {{- else if eq $type "string" -}}
      {{- if and $schema.minLength (lt (len $value) (int $schema.minLength)) -}}
        {{- $problem = "is empty" -}}
      {{- else if and $schema.pattern (not (regexMatch $schema.pattern $value)) -}}
        {{- $problem = printf "%q does not match %s" $value $schema.pattern -}}
      {{- end -}}
    {{- else if eq $type "array" -}}
      {{- if and $schema.minItems (lt (len $value) (int $schema.minItems)) -}}
        {{- $problem = "is empty" -}}
      {{- else if and (hasKey $schema "maxItems") (gt (len $value) (int $schema.maxItems)) -}}
        {{- $problem = "has too many items" -}}
      {{- end -}}
    {{- else if eq $type "number" -}}
      {{- if or (and (hasKey $schema "minimum") (lt $value $schema.minimum)) (and (hasKey $schema "maximum") (gt $value $schema.maximum)) -}}
        {{- $problem = "is out of range" -}}
      {{- end -}}
    {{- end -}}
    {{- with $problem -}}
      {{- printf "%s: %s\n" $key . -}}
    {{- end -}}

    {{- /* What it holds. */ -}}
    {{- if eq $type "object" -}}
      {{- if or $schema.properties (hasKey $schema "additionalProperties") -}}
        {{- $properties := $schema.properties | default dict -}}
        {{- range $field, $item := $value -}}
          {{- $rule := or (get $properties $field) $schema.additionalProperties -}}
          {{- if kindIs "map" $rule -}}
            {{- include "bookend.internal.violations" (dict "definitions" $definitions "schema" $rule "value" $item "key" (printf "%s.%s" $key $field)) -}}
          {{- else if deepEqual $rule false -}}
            {{- printf "%s.%s: unknown key; expected one of %s\n" $key $field (keys $properties | sortAlpha | join ", ") -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
      {{- range $schema.required -}}
        {{- if not (hasKey $value .) -}}
          {{- printf "%s: needs the key %s\n" $key . -}}
        {{- end -}}
      {{- end -}}
      {{- range $field, $rule := $schema.dependencies -}}
        {{- if hasKey $value $field -}}
          {{- include "bookend.internal.violations" (dict "definitions" $definitions "schema" $rule "value" $value "key" $key) -}}
        {{- end -}}
      {{- end -}}
    {{- else if eq $type "array" -}}
      {{- if $schema.items -}}
        {{- range $i, $item := $value -}}
          {{- include "bookend.internal.violations" (dict "definitions" $definitions "schema" $schema.items "value" $item "key" (printf "%s[%d]" $key $i)) -}}
        {{- end -}}
      {{- end -}}
      {{- if $schema.contains -}}
        {{- $found := false -}}
        {{- range $item := $value -}}
          {{- if not $found -}}
            {{- $found = not (include "bookend.internal.violations" (dict "definitions" $definitions "schema" $schema.contains "value" $item "key" $key)) -}}
          {{- end -}}
        {{- end -}}
        {{- if not $found -}}
          {{- printf "%s: lacks an item\n" $key -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}

    {{- /* Other schemas for the same value. */ -}}
    {{- range $schema.allOf -}}
      {{- include "bookend.internal.violations" (dict "definitions" $definitions "schema" . "value" $value "key" $key) -}}
    {{- end -}}
    {{- if $schema.anyOf -}}
      {{- include "bookend.internal.violationsOfForms" (dict "definitions" $definitions "forms" $schema.anyOf "value" $value "key" $key) -}}
    {{- else if $schema.oneOf -}}
      {{- include "bookend.internal.violationsOfForms" (dict "definitions" $definitions "forms" $schema.oneOf "value" $value "key" $key "onlyOne" true) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* (definitions, forms, value, key, onlyOne?): the same for alternatives. If none fits, the one that got furthest explains. */}}
{{- define "bookend.internal.violationsOfForms" -}}
  {{- $fitting := 0 -}}
  {{- $failures := list -}}
  {{- range $form := .forms -}}
    {{- if or $.onlyOne (not $fitting) -}}
      {{- with include "bookend.internal.violations" (dict "definitions" $.definitions "schema" $form "value" $.value "key" $.key) -}}
        {{- $failures = append $failures . -}}
      {{- else -}}
        {{- $fitting = add1 $fitting -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if gt $fitting 1 -}}
    {{- printf "%s: fits more than one form\n" .key -}}
  {{- else if not $fitting -}}
    {{- $prefix := printf "%s: expected " .key -}}
    {{- $expected := list -}}
    {{- $deeper := list -}}
    {{- range $failures -}}
      {{- if hasPrefix $prefix . -}}
        {{- $expected = append $expected (regexReplaceAll "(?s)(, found |\n).*" (trimPrefix $prefix .) "") -}}
      {{- else -}}
        {{- $deeper = append $deeper . -}}
      {{- end -}}
    {{- end -}}
    {{- first $deeper | default (printf "%s%s\n" $prefix (uniq $expected | join " or ")) -}}
  {{- end -}}
{{- end -}}
