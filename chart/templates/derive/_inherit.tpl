{{/*
Adds the host's values that `inherit` names to a copy of `values`. One that is not of the usual type, such as
tolerations that the host takes as a template, is passed over.
*/}}
{{- define "bookend.internal.inherit" -}}
  {{- $kinds := dict "tolerations" "slice" "imagePullSecrets" "slice" "nodeSelector" "map" "createRbac" "bool" -}}
  {{- $values := omit .values "inherit" -}}
  {{- range $key, $paths := .values.inherit -}}
    {{- $isFound := false -}}
    {{- range $paths -}}
      {{- $value := $.root.Values -}}
      {{- range splitList "." . -}}
        {{- $value = get (ternary $value dict (kindIs "map" $value)) . -}}
      {{- end -}}
      {{- if or $isFound (not (kindIs (get $kinds $key) $value)) -}}
      {{- else if eq $key "createRbac" -}}
        {{- $isFound = true -}}
        {{- $_ := set $values "rbac" (set (omit $values.rbac "create") "create" (and $values.rbac.create $value)) -}}
      {{- else if not $value -}}
      {{- else if eq $key "nodeSelector" -}}
        {{- $isFound = true -}}
        {{- $_ := set $values $key (merge (dict) ($values.nodeSelector | default dict) $value) -}}
      {{- else -}}
        {{- $isFound = true -}}
        {{- $_ := set $values $key (concat (get $values $key | default list) $value) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set . "values" $values -}}
{{- end -}}
