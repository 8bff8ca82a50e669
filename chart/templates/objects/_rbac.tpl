{{/*
(bookend, mode): the mode's ServiceAccount, and a role and a binding for each namespace that it needs
rights in. derive/_rules.tpl gives the rules.
*/}}
{{- define "bookend.internal.rbac" -}}
{{- $bookend := .bookend -}}
{{- $account := get $bookend.accounts .mode -}}
{{- $name := printf "bookend:%s:%s:%s" $bookend.namespace $bookend.name .mode -}}
{{- $labels := include "bookend.internal.labels" (dict "bookend" $bookend "component" .mode "role" (printf "%s-access" .mode)) -}}

{{- if not (get $bookend.values .mode | default dict).serviceAccountName }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ toYaml $bookend.namespace }}
  labels: {{- $labels | nindent 4 }}
  {{- with include "bookend.internal.accessAnnotations" (dict "bookend" $bookend "mode" .mode "namespace" $bookend.namespace) }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{ end -}}

{{- if $bookend.values.rbac.create -}}
{{- range $namespace, $rules := include "bookend.internal.rules" . | fromJson -}}
{{- $kind := ternary "ClusterRole" "Role" (eq $namespace "*") -}}
{{- $annotations := include "bookend.internal.accessAnnotations" (dict "bookend" $bookend "mode" $.mode "namespace" $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ toYaml $namespace }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
rules:
  {{- range $rules }}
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
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ toYaml $namespace }}
  {{- end }}
  labels: {{- $labels | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ toJson $account }}
    namespace: {{ toYaml $bookend.namespace }}
{{ end -}}
{{- end -}}
{{- end -}}

{{/*
(bookend, mode, namespace): makes the mode's RBAC in that namespace a hook, where it is one.

All of the prepare hook's is, since nothing of the release exists before a first install. The teardown's
is, so its right to delete exists only during an uninstall, and a release that was only half installed
still gets it. Its Roles in other namespaces are the exception: Helm could not create a hook in a
namespace that is gone, and the uninstall would never start. So is its ClusterRole under Argo CD, whose
3.3 never finishes a deletion with a cluster-scoped hook.
*/}}
{{- define "bookend.internal.accessAnnotations" -}}
  {{- $isOwn := eq .namespace .bookend.namespace -}}
  {{- $isCluster := eq .namespace "*" -}}
  {{- $hook := "" -}}
  {{- if eq .mode "prepare" -}}
    {{- $inRollback := and .bookend.rollsBack (or $isOwn $isCluster) -}}
    {{- $hook = include "bookend.internal.beforePrepare" (dict "bookend" .bookend "inRollback" $inRollback) -}}
  {{- else if and (eq .mode "teardown") (or $isOwn (and $isCluster (not .bookend.isArgoCd))) -}}
    {{- $hook = include "bookend.internal.beforeTeardown" .bookend -}}
  {{- end -}}
  {{- include "bookend.internal.annotations" (dict "bookend" .bookend "own" $hook) -}}
{{- end -}}
