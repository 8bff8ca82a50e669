{{/*
($b, mode): the mode's ServiceAccount, roles and bindings.

The teardown's are hooks, so its right to delete exists only during an uninstall, and a release
that was only half installed still gets it. Its Roles in other namespaces are the exception: Helm
could not create a hook in a namespace that is gone, and the uninstall would never start. So is
its ClusterRole under Argo CD, whose 3.3 never finishes a deletion with a cluster-scoped hook. All of
the prepare hook's are hooks.
*/}}
{{- define "bookend.internal.rbac" -}}
  {{- $b := index . 0 -}}
  {{- $mode := index . 1 -}}
  {{- $account := include "bookend.internal.serviceAccountName" . -}}
  {{- $labels := dict "bookend.dev/role" (printf "%s-access" $mode) -}}
  {{- $hook := dict -}}
  {{- if eq $mode "teardown" -}}
    {{- /* Helm needs the weight. Where it is ignored, bookend waits for its rights. */ -}}
    {{- $hook = include "bookend.internal.beforeTeardown" $b | fromYaml -}}
  {{- else if eq $mode "prepare" -}}
    {{- $hook = include "bookend.internal.prepareHook" (list $b -1 $b.crds.rollsBack) | fromYaml -}}
  {{- end -}}
  {{- if not (get $b.values $mode | default dict).serviceAccountName }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "bookend.internal.metadata" (list $b (dict "name" $account "namespace" $b.namespace "component" $mode "labels" $labels "annotations" $hook)) }}
automountServiceAccountToken: false
{{ end -}}
  {{- if $b.values.rbac.create -}}
    {{- $rules := dict -}}
    {{- include "bookend.internal.rules" (list $b $mode $rules) -}}
    {{- /* A hook in a namespace that is not there would fail every install. Only Helm itself can look. */ -}}
    {{- range and (eq $mode "prepare") $b.grantsChecks (without (keys $rules) "*" $b.namespace) | default list -}}
      {{- if and (lookup "v1" "Namespace" "" "default") (not (lookup "v1" "Namespace" "" .)) -}}
        {{- $_ := unset $rules . -}}
      {{- end -}}
    {{- end -}}
    {{- range $namespace, $list := $rules -}}
      {{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") -}}
      {{- $object := dict "name" (printf "bookend:%s:%s:%s" $b.namespace $b.name $mode) "component" $mode "labels" $labels -}}
      {{- if ne $namespace "*" -}}
        {{- $_ := set $object "namespace" $namespace -}}
      {{- end -}}
      {{- if or (eq $namespace $b.namespace) (and (eq $namespace "*") (not (and $b.isArgoCds (eq $mode "teardown")))) -}}
        {{- $_ := set $object "annotations" $hook -}}
      {{- else if eq $mode "prepare" -}}
        {{- $_ := set $object "annotations" (include "bookend.internal.prepareHook" (list $b -1 false) | fromYaml) -}}
      {{- end -}}
      {{- $metadata := include "bookend.internal.metadata" (list $b $object) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- range $list }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    {{- with .resourceNames }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: {{ toJson .verbs }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ toJson $object.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ toJson $account }}, namespace: {{ toJson $b.namespace }}}
{{ end -}}
  {{- end -}}
{{- end -}}

{{/* ($b, mode, rules): fills `rules` with a list of RBAC rules for each namespace, "*" included. */}}
{{- define "bookend.internal.rules" -}}
  {{- $b := index . 0 -}}
  {{- $mode := index . 1 -}}
  {{- $rules := index . 2 -}}
  {{- $grants := dict -}}
  {{- include "bookend.internal.needs" (list $b $mode $grants) -}}
  {{- if eq $mode "teardown" -}}
    {{- include "bookend.internal.needInstalledPlan" (list $b $grants) -}}
  {{- end -}}

  {{- /* Leave out what a wider grant covers, and give names with the same verbs one rule. */ -}}
  {{- $merged := dict -}}
  {{- range $key, $grant := $grants -}}
    {{- $verbs := .verbs -}}
    {{- range $wider := list (list "*" .resource .name) (list "*" .resource "") (list .namespace .resource "") -}}
      {{- if ne (toJson $wider) $key -}}
        {{- range dig (toJson $wider) "verbs" list $grants -}}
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

  {{- range $merged -}}
    {{- /* plural[.group][/subresource] */ -}}
    {{- $subresource := regexFind "/.*" .resource -}}
    {{- $parts := trimSuffix $subresource .resource | splitn "." 2 -}}
    {{- $rule := dict "apiGroups" (list ($parts._1 | default "")) "resources" (list (print $parts._0 $subresource)) "resourceNames" .names "verbs" .verbs -}}
    {{- $_ := set $rules .namespace (append (get $rules .namespace | default list) $rule) -}}
  {{- end -}}
  {{- range $rule := get ($b.values.rbac.extraRules | default dict) $mode | default list -}}
    {{- range .namespaces | default (list "*") -}}
      {{- $_ := set $rules . (append (get $rules . | default list) $rule) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* (grants, target, "verb verb ..."): notes a need. */}}
{{- define "bookend.internal.grant" -}}
  {{- $grants := index . 0 -}}
  {{- $target := index . 1 -}}
  {{- $verbs := splitList " " (index . 2) -}}
  {{- range $namespace := $target.namespaces -}}
    {{- range $name := $target.names | default (list "") -}}
      {{- $key := toJson (list $namespace $target.resource $name) -}}
      {{- $all := concat (dig $key "verbs" list $grants) $verbs | uniq | sortAlpha -}}
      {{- $_ := set $grants $key (dict "namespace" $namespace "resource" $target.resource "name" $name "verbs" $all) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
