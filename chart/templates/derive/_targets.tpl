{{/*
A target is what a rule applies to: {resource, namespaces, names, cluster}. The namespace "*" is
the whole cluster, and the name "" is any name. Each template here fills in the dict it is given.
*/}}

{{/* ($b, target, selector) */}}
{{- define "bookend.internal.selectorTarget" -}}
  {{- $b := index . 0 -}}
  {{- $target := index . 1 -}}
  {{- $selector := index . 2 -}}
  {{- if and (hasPrefix "*." $selector.resource) (has (trimPrefix "*." $selector.resource) $b.data.builtInGroups) -}}
    {{- fail (printf "%splan: `%s` takes a whole built-in group; name its kinds" $b.prefix $selector.resource) -}}
  {{- end -}}
  {{- $builtIn := get $b.kinds $selector.resource | default dict -}}
  {{- $cluster := eq ($builtIn.scope | default $selector.scope | default "") "cluster" -}}
  {{- $_ := set $target "resource" $selector.resource -}}
  {{- $_ := set $target "cluster" $cluster -}}
  {{- $_ := set $target "namespaces" (ternary (list "*") ($selector.namespaces | default (list $b.namespace)) $cluster) -}}
  {{- $_ := set $target "names" ($selector.names | default (list "")) -}}
{{- end -}}

{{/* ($b, target, a default or a dependent with `object`) */}}
{{- define "bookend.internal.objectTarget" -}}
  {{- $entry := index . 2 -}}
  {{- $metadata := $entry.object.metadata -}}
  {{- $selector := dict "resource" ($entry.resource | default (include "bookend.internal.resourceOf" $entry.object)) "scope" $entry.scope "names" (list $metadata.name) -}}
  {{- with $metadata.namespace -}}
    {{- $_ := set $selector "namespaces" (list .) -}}
  {{- end -}}
  {{- include "bookend.internal.selectorTarget" (list (index . 0) (index . 1) $selector) -}}
{{- end -}}

{{/* ($b, target, dependent, the parent's target): widened by whatever a parent's fields decide. */}}
{{- define "bookend.internal.dependentTarget" -}}
  {{- $target := index . 1 -}}
  {{- $dependent := index . 2 -}}
  {{- $parent := index . 3 -}}
  {{- if $dependent.object -}}
    {{- include "bookend.internal.objectTarget" (list (index . 0) $target $dependent) -}}
  {{- else -}}
    {{- include "bookend.internal.selectorTarget" (list (index . 0) $target $dependent.select) -}}
  {{- end -}}
  {{- $namespaces := list -}}
  {{- range $target.namespaces -}}
    {{- if eq . "${parent.metadata.namespace}" -}}
      {{- $namespaces = concat $namespaces $parent.namespaces -}}
    {{- else -}}
      {{- $namespaces = append $namespaces (ternary "*" . (contains "${parent." .)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $target "namespaces" $namespaces -}}
  {{- if contains "${parent." (join " " $target.names) -}}
    {{- $_ := set $target "names" (list "") -}}
  {{- end -}}
{{- end -}}

{{/* An object's `plural.group`: from the table of built-in kinds, or else by the rules of English. */}}
{{- define "bookend.internal.resourceOf" -}}
  {{- $group := ternary (printf ".%s" (dir .apiVersion)) "" (contains "/" .apiVersion) -}}
  {{- $kind := .kind -}}
  {{- $plural := lower $kind -}}
  {{- if regexMatch "(s|x|z|ch|sh)$" $plural -}}
    {{- $plural = printf "%ses" $plural -}}
  {{- else if regexMatch "[^aeiou]y$" $plural -}}
    {{- $plural = printf "%sies" (trimSuffix "y" $plural) -}}
  {{- else -}}
    {{- $plural = printf "%ss" $plural -}}
  {{- end -}}
  {{- $found := printf "%s%s" $plural $group -}}
  {{- range $resource, $builtIn := include "bookend.internal.kinds" . | fromJson -}}
    {{- if and (eq $builtIn.kind $kind) (eq (regexFind "[.].*" $resource) $group) -}}
      {{- $found = $resource -}}
    {{- end -}}
  {{- end -}}
  {{- $found -}}
{{- end -}}
