{{/*
A target is what a rule applies to: {resource, namespaces, names, cluster}. The namespace "*" is
the whole cluster, and the name "" is any name. The first three templates each return one, as JSON.
*/}}

{{/* (bookend, selector) */}}
{{- define "bookend.internal.selectorTarget" -}}
  {{- $resource := .selector.resource -}}
  {{- if and (hasPrefix "*." $resource) (has (trimPrefix "*." $resource) .bookend.data.builtInGroups) -}}
    {{- fail (printf "%splan: `%s` takes a whole built-in group; name its kinds" .bookend.prefix $resource) -}}
  {{- end -}}
  {{- $builtIn := get .bookend.kinds $resource | default dict -}}
  {{- $cluster := eq ($builtIn.scope | default .selector.scope | default "") "cluster" -}}
  {{- $namespaces := ternary (list "*") (.selector.namespaces | default (list .bookend.namespace)) $cluster -}}
  {{- dict "resource" $resource "namespaces" $namespaces "names" (.selector.names | default (list "")) "cluster" $cluster | toJson -}}
{{- end -}}

{{/* (bookend, entry: a default, or a dependent with `object`) */}}
{{- define "bookend.internal.objectTarget" -}}
  {{- $object := .entry.object -}}
  {{- $resource := or .entry.resource (include "bookend.internal.resourceOf" (dict "bookend" .bookend "object" $object)) -}}
  {{- $selector := dict "resource" $resource "scope" .entry.scope "names" (list $object.metadata.name) -}}
  {{- with $object.metadata.namespace -}}
    {{- $_ := set $selector "namespaces" (list .) -}}
  {{- end -}}
  {{- include "bookend.internal.selectorTarget" (dict "bookend" .bookend "selector" $selector) -}}
{{- end -}}

{{/* (bookend, dependent, parent: the parent's target): widened by whatever a parent's fields decide. */}}
{{- define "bookend.internal.dependentTarget" -}}
  {{- $target := dict -}}
  {{- if .dependent.object -}}
    {{- $target = include "bookend.internal.objectTarget" (dict "bookend" .bookend "entry" .dependent) | fromJson -}}
  {{- else -}}
    {{- $target = include "bookend.internal.selectorTarget" (dict "bookend" .bookend "selector" .dependent.select) | fromJson -}}
  {{- end -}}
  {{- $namespaces := list -}}
  {{- range $target.namespaces -}}
    {{- if eq . "${parent.metadata.namespace}" -}}
      {{- $namespaces = concat $namespaces $.parent.namespaces -}}
    {{- else -}}
      {{- $namespaces = append $namespaces (ternary "*" . (contains "${parent." .)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $target "namespaces" $namespaces -}}
  {{- if contains "${parent." (join " " $target.names) -}}
    {{- $_ := set $target "names" (list "") -}}
  {{- end -}}
  {{- toJson $target -}}
{{- end -}}

{{/* (bookend, object): its `plural.group`, from the table of built-in kinds or else by the rules of English. */}}
{{- define "bookend.internal.resourceOf" -}}
  {{- $kind := .object.kind -}}
  {{- $group := ternary (printf ".%s" (dir .object.apiVersion)) "" (contains "/" .object.apiVersion) -}}
  {{- $plural := lower $kind -}}
  {{- if regexMatch "(s|x|z|ch|sh)$" $plural -}}
    {{- $plural = printf "%ses" $plural -}}
  {{- else if regexMatch "[^aeiou]y$" $plural -}}
    {{- $plural = printf "%sies" (trimSuffix "y" $plural) -}}
  {{- else -}}
    {{- $plural = printf "%ss" $plural -}}
  {{- end -}}
  {{- $found := printf "%s%s" $plural $group -}}
  {{- range $resource, $builtIn := .bookend.kinds -}}
    {{- if eq $builtIn.kind $kind -}}
      {{- if eq (regexFind "[.].*" $resource) $group -}}
        {{- $found = $resource -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $found -}}
{{- end -}}
