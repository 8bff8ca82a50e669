{{/*
Adds the host's values that `inherit` names to a copy of `values`. One that is not of the usual type is passed
over, and one that holds a template is rendered, as hosts such as Bitnami's charts do.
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
      {{- if and (kindIs (get $kinds $key) $value) (contains "{{" (toJson $value)) -}}
        {{- $value = (tpl (toYaml (dict "value" $value)) $.root | fromYaml).value -}}
      {{- end -}}
      {{- if or $isFound (not (kindIs (get $kinds $key) $value)) -}}
      {{- else if eq $key "createRbac" -}}
        {{- $isFound = true -}}
        {{- $_ := set $ "lacksRights" (and $values.rbac.create (not $value)) -}}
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

{{/*
A user who has only turned the host's RBAC off has given the Jobs no rights, and they would fail every install and
uninstall. The release works without a teardown, so that is left out. It cannot do without any other part of a plan.
*/}}
{{- define "bookend.internal.dropHooksWithoutRights" -}}
  {{- $values := .values -}}
  {{- $crds := $values.crds | default dict -}}
  {{- $hasMore := or (omit .plan "version" "name" "namespace" "installations" "teardown") $crds.files $crds.path -}}
  {{- if and .lacksRights (not $hasMore) (not $values.teardown.serviceAccountName) -}}
    {{- range list "install" "teardown" -}}
      {{- $_ := set $values . (set (omit (get $values .) "enabled") "enabled" false) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
