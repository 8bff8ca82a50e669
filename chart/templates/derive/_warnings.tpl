{{/*
What the policy for `warnOnDelete` matches and says, as JSON: {resources, validations}. It tests the
old object's name, since a delete-collection request has none.
*/}}
{{- define "bookend.internal.warnings" -}}
  {{- $resources := list -}}
  {{- $validations := list -}}
  {{- range $default := .plan.defaults -}}
    {{- if and .warnOnDelete (not .retired) -}}
      {{- $target := include "bookend.internal.objectTarget" (dict "bookend" $ "entry" $default) | fromJson -}}
      {{- $parts := splitn "." 2 $target.resource -}}
      {{- $plural := $parts._0 -}}
      {{- $group := $parts._1 | default "" -}}
      {{- $resources = append $resources (dict "group" $group "plural" $plural) -}}

      {{- $expression := printf "request.resource.group != %q || request.resource.resource != %q || oldObject.metadata.name != %q" $group $plural .object.metadata.name -}}
      {{- if not $target.cluster -}}
        {{- $expression = printf "%s || oldObject.metadata.namespace != %q" $expression (first $target.namespaces) -}}
      {{- end -}}
      {{- $next := ternary "It will be created again." "The next upgrade creates it again." (.restore | default false) -}}
      {{- $message := printf "%s %s is a default of the release %s, which may not work without it. %s" .object.kind .object.metadata.name $.root.Release.Name $next -}}
      {{- $validations = append $validations (dict "expression" $expression "message" $message) -}}
    {{- end -}}
  {{- end -}}
  {{- dict "resources" (uniq $resources) "validations" $validations | toJson -}}
{{- end -}}
