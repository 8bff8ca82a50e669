{{/*
`sidecar.keepAccess`. The chart renders none of the copies, since every installer deletes what it
has rendered. It only lets the sidecar make them, each under one fixed name.
*/}}

{{/* Takes `$needs`. It adds the rights for that to the sidecar's, and sets `keptAccess` in `$bookend` to its settings. */}}
{{- define "bookend.internal.needKeptAccess" -}}
  {{- $bookend := .bookend -}}
  {{- $home := $bookend.values.sidecar.keepAccessNamespace | default $bookend.namespace -}}
  {{- $account := include "bookend.internal.name" (dict "bookend" $bookend "suffix" "kept") -}}
  {{- if ne $home $bookend.namespace -}}
    {{- $account = printf "%s.%s" $account $bookend.namespace -}}
  {{- end -}}
  {{- $namespaces := list $home -}}
  {{- range .grants -}}
    {{- $namespaces = append $namespaces .namespace -}}
  {{- end -}}
  {{- range ($bookend.values.rbac.extraRules | default dict).sidecar -}}
    {{- $namespaces = concat $namespaces (.namespaces | default list) -}}
  {{- end -}}
  {{- $namespaces = without $namespaces "*" | uniq | sortAlpha -}}
  {{- $source := printf "bookend:%s:%s:sidecar" $bookend.namespace $bookend.name -}}
  {{- $kept := printf "bookend:%s:%s:kept" $bookend.namespace $bookend.name -}}
  {{- $all := list "*" -}}
  {{- range list
        (dict "resource" "clusterroles.rbac.authorization.k8s.io" "in" $all "name" $source "verbs" "get")
        (dict "resource" "clusterroles.rbac.authorization.k8s.io" "in" $all "name" $kept "verbs" "get list watch create patch delete")
        (dict "resource" "clusterrolebindings.rbac.authorization.k8s.io" "in" $all "name" $kept "verbs" "get create patch")
        (dict "resource" "roles.rbac.authorization.k8s.io" "in" $namespaces "name" $source "verbs" "get")
        (dict "resource" "roles.rbac.authorization.k8s.io" "in" $namespaces "name" $kept "verbs" "get create patch")
        (dict "resource" "rolebindings.rbac.authorization.k8s.io" "in" $namespaces "name" $kept "verbs" "get create patch")
        (dict "resource" "serviceaccounts" "in" (list $home) "name" $account "verbs" "get create patch")
        (dict "resource" "serviceaccounts/token" "in" (list $home) "name" $account "verbs" "create")
        (dict "resource" "namespaces" "in" $all "name" $home "verbs" "get") -}}
    {{- include "bookend.internal.grant" (dict "grants" $.grants "resource" .resource "namespaces" .in "names" (list .name) "verbs" .verbs) -}}
  {{- end -}}
  {{- $_ := set $bookend "keptAccess" (dict "namespaces" $namespaces "account" $account "accountNamespace" $home) -}}
{{- end -}}

{{/* Whether there is any access to keep. */}}
{{- define "bookend.internal.keepsAccess" -}}
  {{- $sidecar := .values.sidecar -}}
  {{- $when := ((.plan.sidecar | default dict).onShutdown | default dict).when | default "auto" -}}
  {{- if and $sidecar.enabled $sidecar.keepAccess (ne $when "never") -}}
    {{- if not .values.rbac.create -}}
      {{- fail (printf "%ssidecar.keepAccess: it copies the roles that the chart makes, so it needs rbac.create" .prefix) -}}
    {{- end -}}
    true
  {{- end -}}
{{- end -}}
