{{/*
`sidecar.keepAccess`. The chart renders none of the copies, since every installer deletes what it
has rendered. It only lets the sidecar make them, each under one fixed name.
*/}}

{{/* ($b, grants): adds the rights for that to the sidecar's, and sets `access` in $b to its settings. */}}
{{- define "bookend.internal.needAccess" -}}
  {{- $b := index . 0 -}}
  {{- $grants := index . 1 -}}
  {{- $home := $b.values.sidecar.keepAccessNamespace | default $b.namespace -}}
  {{- $account := include "bookend.internal.name" (list $b "kept") -}}
  {{- if ne $home $b.namespace -}}
    {{- $account = printf "%s.%s" $account $b.namespace -}}
  {{- end -}}
  {{- $namespaces := list $home -}}
  {{- range $grants -}}
    {{- $namespaces = append $namespaces .namespace -}}
  {{- end -}}
  {{- range ($b.values.rbac.extraRules | default dict).sidecar -}}
    {{- $namespaces = concat $namespaces (.namespaces | default list) -}}
  {{- end -}}
  {{- $namespaces = without $namespaces "*" | uniq | sortAlpha -}}
  {{- $source := printf "bookend:%s:%s:sidecar" $b.namespace $b.name -}}
  {{- $kept := printf "bookend:%s:%s:kept" $b.namespace $b.name -}}
  {{- $all := list "*" -}}
  {{- range list
        (list "clusterroles.rbac.authorization.k8s.io" $all $source "get")
        (list "clusterroles.rbac.authorization.k8s.io" $all $kept "get list watch create patch delete")
        (list "clusterrolebindings.rbac.authorization.k8s.io" $all $kept "get create patch")
        (list "roles.rbac.authorization.k8s.io" $namespaces $source "get")
        (list "roles.rbac.authorization.k8s.io" $namespaces $kept "get create patch")
        (list "rolebindings.rbac.authorization.k8s.io" $namespaces $kept "get create patch")
        (list "serviceaccounts" (list $home) $account "get create patch")
        (list "serviceaccounts/token" (list $home) $account "create")
        (list "namespaces" $all $home "get") -}}
    {{- include "bookend.internal.grant" (list $grants (dict "resource" (index . 0) "namespaces" (index . 1) "names" (list (index . 2))) (index . 3)) -}}
  {{- end -}}
  {{- $_ := set $b "access" (dict "namespaces" $namespaces "account" $account "accountNamespace" $home) -}}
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
