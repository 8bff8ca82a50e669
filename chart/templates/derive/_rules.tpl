{{/*
(bookend, mode): the mode's RBAC rules as JSON, a list for each namespace. "*" is the whole cluster.
*/}}
{{- define "bookend.internal.rules" -}}
  {{- $bookend := .bookend -}}
  {{- $grants := dict -}}
  {{- include "bookend.internal.needs" (dict "bookend" $bookend "mode" .mode "grants" $grants) -}}
  {{- if eq .mode "teardown" -}}
    {{- include "bookend.internal.needInstalledPlan" (dict "bookend" $bookend "grants" $grants) -}}
  {{- end -}}

  {{- /* Leave out what a wider grant covers, and give names with the same verbs one rule. */ -}}
  {{- $merged := dict -}}
  {{- range $key, $grant := $grants -}}
    {{- $verbs := .verbs -}}
    {{- range list (list "*" .resource .name) (list "*" .resource "") (list .namespace .resource "") -}}
      {{- $wider := toJson . -}}
      {{- if and (hasKey $grants $wider) (ne $wider $key) -}}
        {{- range (get $grants $wider).verbs -}}
          {{- $verbs = without $verbs . -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
    {{- if $verbs -}}
      {{- $id := toJson (list .namespace .resource (empty .name) $verbs) -}}
      {{- $names := append (dig $id "names" list $merged) .name | compact -}}
      {{- $_ := set $merged $id (dict "namespace" .namespace "resource" .resource "verbs" $verbs "names" $names) -}}
    {{- end -}}
  {{- end -}}

  {{- $rules := dict -}}
  {{- range $merged -}}
    {{- /* plural[.group][/subresource] */ -}}
    {{- $path := splitn "/" 2 .resource -}}
    {{- $parts := splitn "." 2 $path._0 -}}
    {{- $resource := list $parts._0 $path._1 | compact | join "/" -}}
    {{- $rule := dict "apiGroups" (list ($parts._1 | default "")) "resources" (list $resource) "resourceNames" .names "verbs" .verbs -}}
    {{- $_ := set $rules .namespace (append (get $rules .namespace | default list) $rule) -}}
  {{- end -}}
  {{- range $rule := get ($bookend.values.rbac.extraRules | default dict) .mode | default list -}}
    {{- range .namespaces | default (list "*") -}}
      {{- $_ := set $rules . (append (get $rules . | default list) $rule) -}}
    {{- end -}}
  {{- end -}}

  {{- /* A hook in a namespace that is not there would fail every install. Only Helm itself can look. */ -}}
  {{- if and (eq .mode "prepare") $bookend.grantsChecks -}}
    {{- range without (keys $rules) "*" $bookend.namespace -}}
      {{- if and (lookup "v1" "Namespace" "" "default") (not (lookup "v1" "Namespace" "" .)) -}}
        {{- $_ := unset $rules . -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $rules -}}
{{- end -}}

{{/*
(grants, resource, namespaces, names?, verbs: with spaces between): notes a need in `grants`, which has
an entry {namespace, resource, name, verbs} for each of those. The name "" is any name.
*/}}
{{- define "bookend.internal.grant" -}}
  {{- $verbs := splitList " " .verbs -}}
  {{- range $namespace := .namespaces -}}
    {{- range $name := $.names | default (list "") -}}
      {{- $key := toJson (list $namespace $.resource $name) -}}
      {{- $all := concat (dig $key "verbs" list $.grants) $verbs | uniq | sortAlpha -}}
      {{- $_ := set $.grants $key (dict "namespace" $namespace "resource" $.resource "name" $name "verbs" $all) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/*
(needs, rights, target?, entry?): grants rows of the binary's table for a target. `entry` is the stage
or the dependent, whose keys some rows ask for. `On` in src/plan/permission.rs explains `on`.
*/}}
{{- define "bookend.internal.need" -}}
  {{- $bookend := .needs.bookend -}}
  {{- $target := .target | default dict -}}
  {{- $entry := .entry | default dict -}}
  {{- range $right := .rights -}}
    {{- $isCheck := or .isCheck (and (eq .on "contents") $target.withContents) -}}
    {{- $fitsResource := or (not .only) (eq .only $target.resource) -}}
    {{- $fitsEntry := or (not .with) (get $entry .with) -}}
    {{- if and $fitsResource $fitsEntry (or (not $isCheck) $bookend.grantsChecks) -}}
      {{- $targets := list $target -}}
      {{- if and (eq .on "scale") (ne $target.resource "daemonsets.apps") -}}
        {{- $targets = list (dict "resource" (printf "%s/scale" $target.resource) "namespaces" $target.namespaces "names" $target.names) -}}
      {{- else if eq .on "status" -}}
        {{- $targets = list (dict "resource" (printf "%s/status" $target.resource) "namespaces" $target.namespaces "names" $target.names) -}}
      {{- else if eq .on "anyName" -}}
        {{- $targets = list (dict "resource" $target.resource "namespaces" $target.namespaces) -}}
      {{- else if eq .on "beside" -}}
        {{- $targets = list (dict "resource" .resource "namespaces" (ternary (list "default") $target.namespaces $target.cluster)) -}}
      {{- else if eq .on "everywhere" -}}
        {{- $targets = list (dict "resource" $target.resource "namespaces" (list "*")) -}}
      {{- else if eq .on "definition" -}}
        {{- $resource := compact (list "customresourcedefinitions.apiextensions.k8s.io" .subresource) | join "/" -}}
        {{- $targets = list (dict "resource" $resource "namespaces" (list "*") "names" (list $target.resource)) -}}
      {{- else if eq .on "contents" -}}
        {{- $targets = list -}}
        {{- range compact $target.names -}}
          {{- $targets = append $targets (dict "resource" . "namespaces" (list "*")) -}}
        {{- end -}}
      {{- else if eq .on "own" -}}
        {{- $name := ternary "" (printf "%s-bookend-%v" $bookend.name .suffix) (empty .suffix) -}}
        {{- $targets = list (dict "resource" .resource "namespaces" (list $bookend.namespace) "names" (list $name)) -}}
      {{- else if eq .on "ownNamespace" -}}
        {{- $targets = list (dict "resource" "namespaces" "namespaces" (list "*") "names" (list $bookend.namespace)) -}}
      {{- end -}}
      {{- range $targets -}}
        {{- include "bookend.internal.grant" (dict "grants" $.needs.grants "resource" .resource "namespaces" .namespaces "names" .names "verbs" $right.verbs) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* (needs, rights, selector): the same for a selector of the plan. */}}
{{- define "bookend.internal.needSelected" -}}
  {{- $target := include "bookend.internal.selectorTarget" (dict "bookend" .needs.bookend "selector" .selector) | fromJson -}}
  {{- include "bookend.internal.need" (dict "needs" .needs "rights" .rights "target" $target) -}}
{{- end -}}

{{/* (needs, rights, names?): the same for the CRDs of those names, or for all. */}}
{{- define "bookend.internal.needCrds" -}}
  {{- $selector := dict "resource" "customresourcedefinitions.apiextensions.k8s.io" "names" .names -}}
  {{- include "bookend.internal.needSelected" (dict "needs" .needs "rights" .rights "selector" $selector) -}}
{{- end -}}
