{{/*
What each mode needs for a plan. This mirrors src/plan/permissions.rs, and a test compares the
two in both directions.
*/}}

{{/* ($b, mode, grants) */}}
{{- define "bookend.internal.needs" -}}
  {{- $b := index . 0 -}}
  {{- $mode := index . 1 -}}
  {{- /* $n is what the templates below share. */ -}}
  {{- $n := dict "b" $b "grants" (index . 2) "mode" $mode
        "teardown" ($b.plan.teardown | default dict) "sidecar" ($b.plan.sidecar | default dict)
        "record" (printf "%s-bookend-record" $b.name) -}}
  {{- include "bookend.internal.needOwn" (list $n "configmaps" (printf "%s-bookend-plan" $b.name) "get") -}}
  {{- include "bookend.internal.needOwn" (list $n "configmaps" $n.record "get create patch") -}}
  {{- include "bookend.internal.needOwn" (list $n "events" "" "create") -}}
  {{- include (printf "bookend.internal.needs.%s" $mode) $n -}}
  {{- if ne $mode "install" -}}
    {{- include "bookend.internal.needDefinitions" $n -}}
  {{- end -}}
{{- end -}}

{{/* These are asked for only beside other cluster-wide rights, since whoever installs the chart may have none. */}}
{{- define "bookend.internal.needDefinitions" -}}
  {{- $n := . -}}
  {{- $wide := false -}}
  {{- range $n.grants -}}
    {{- $wide = or $wide (eq .namespace "*") -}}
  {{- end -}}
  {{- if $wide -}}
    {{- $kinds := include "bookend.internal.kinds" . | fromJson -}}
    {{- range values $n.grants -}}
      {{- if and (has "list" .verbs) (regexMatch "[.].*[.]" .resource) (not (hasKey $kinds .resource)) -}}
        {{- include "bookend.internal.needOwn" (list $n "customresourcedefinitions.apiextensions.k8s.io" .resource "get") -}}
      {{- end -}}
    {{- end -}}
    {{- /* To see whether Argo CD deletes the Application with its objects. It names the release after it. */ -}}
    {{- if and (eq $n.mode "teardown") ($n.b.root.Capabilities.APIVersions.Has "argoproj.io/v1alpha1/Application") -}}
      {{- include "bookend.internal.need" (list $n (dict "resource" "applications.argoproj.io" "namespaces" (list "*") "names" (list $n.b.root.Release.Name)) "list") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "bookend.internal.needGuards" -}}
  {{- range concat (.teardown.refuseIf | default list) (.teardown.refuseUnless | default list) -}}
    {{- include "bookend.internal.need" (list $ . "list") -}}
  {{- end -}}
{{- end -}}

{{- define "bookend.internal.needs.install" -}}
  {{- $n := . -}}
  {{- include "bookend.internal.needOwn" (list $n "configmaps" $n.record "delete") -}}
  {{- include "bookend.internal.needOwn" (list $n "configmaps" (printf "%s-bookend-witness" $n.b.name) "get create patch") -}}
  {{- range include "bookend.internal.installJobNames" $n.b | splitList "," -}}
    {{- include "bookend.internal.needOwn" (list $n "jobs.batch" . "get") -}}
  {{- end -}}
  {{- range $i, $default := $n.b.plan.defaults -}}
    {{- if not .retired -}}
      {{- $target := dict -}}
      {{- include "bookend.internal.objectTarget" (list $n.b $target $default) -}}
      {{- include "bookend.internal.grant" (list $n.grants $target "get list watch create patch") -}}
      {{- if hasSuffix ".rbac.authorization.k8s.io" $target.resource -}}
        {{- include "bookend.internal.needExtraRules" (list $n (printf "defaults[%d]" $i) "creating a role or a binding takes the rights that it grants, and the chart never derives bind or escalate; make it a template") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- /* To put back what a failed teardown changed. */ -}}
  {{- range $n.teardown.stages -}}
    {{- range .stop -}}
      {{- include "bookend.internal.needScale" (list $n . "get patch") -}}
    {{- end -}}
    {{- range .disarm -}}
      {{- include "bookend.internal.need" (list $n . "get patch") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "bookend.internal.needs.teardown" -}}
  {{- $n := . -}}
  {{- include "bookend.internal.needOwn" (list $n "jobs.batch" (include "bookend.internal.name" (list $n.b "teardown")) "get") -}}
  {{- range include "bookend.internal.installJobNames" $n.b | splitList "," -}}
    {{- include "bookend.internal.needOwn" (list $n "jobs.batch" . "get delete") -}}
  {{- end -}}
  {{- include "bookend.internal.needOwn" (list $n "configmaps" (printf "%s-bookend-witness" $n.b.name) "get") -}}
  {{- include "bookend.internal.needGuards" $n -}}
  {{- /* The implied stage. One that places the defaults needs the same and perhaps more. */ -}}
  {{- include "bookend.internal.needStage" (list $n (dict "delete" (list (dict "defaults" true))) "") -}}
  {{- range $i, $stage := $n.teardown.stages -}}
    {{- include "bookend.internal.needStage" (list $n $stage (printf "teardown.stages[%d]" $i)) -}}
  {{- end -}}
  {{- include "bookend.internal.needParents" $n -}}
  {{- /* A namespace that is gone took its Role along, so a 403 there has to be told from absence. */ -}}
  {{- range values $n.grants -}}
    {{- if not (has .namespace (list "*" $n.b.namespace)) -}}
      {{- include "bookend.internal.needOwn" (list $n "namespaces" .namespace "get") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "bookend.internal.needs.sidecar" -}}
  {{- $n := . -}}
  {{- include "bookend.internal.needOwn" (list $n "configmaps" $n.record "list watch") -}}
  {{- $shutdown := $n.sidecar.onShutdown | default dict -}}
  {{- if ne ($shutdown.when | default "auto") "never" -}}
    {{- include "bookend.internal.needGuards" $n -}}
    {{- range $n.teardown.stages -}}
      {{- if and (or .release .disarm) (or (not (kindIs "slice" $shutdown.stages)) (has .name $shutdown.stages)) -}}
        {{- include "bookend.internal.needStage" (list $n . "") -}}
      {{- end -}}
    {{- end -}}
    {{- /* To tell a restart from a final shutdown. */ -}}
    {{- range list "pods" "replicasets.apps" "deployments.apps" "statefulsets.apps" "daemonsets.apps" -}}
      {{- include "bookend.internal.needOwn" (list $n . "" "get") -}}
    {{- end -}}
    {{- include "bookend.internal.needOwn" (list $n "namespaces" $n.b.namespace "get") -}}
  {{- end -}}
  {{- include "bookend.internal.needParents" $n -}}
  {{- range $n.sidecar.references -}}
    {{- include "bookend.internal.need" (list $n .select "list watch") -}}
    {{- include "bookend.internal.needBeside" (list $n .select "configmaps" "get list watch") -}}
    {{- include "bookend.internal.needBeside" (list $n .select "events" "create") -}}
    {{- range .touch | default (list .select) -}}
      {{- include "bookend.internal.need" (list $n . "list watch patch") -}}
    {{- end -}}
  {{- end -}}
  {{- $leads := or $n.sidecar.parents $n.sidecar.references -}}
  {{- range $n.b.plan.defaults -}}
    {{- if and .restore (not .retired) -}}
      {{- $leads = true -}}
      {{- $target := dict -}}
      {{- include "bookend.internal.objectTarget" (list $n.b $target .) -}}
      {{- include "bookend.internal.grant" (list $n.grants $target "get list watch create patch") -}}
    {{- end -}}
  {{- end -}}
  {{- if $leads -}}
    {{- include "bookend.internal.needOwn" (list $n "leases.coordination.k8s.io" (printf "%s-bookend-sidecar" $n.b.name) "get list watch create patch") -}}
  {{- end -}}
{{- end -}}

{{/* ($n, stage, its key) */}}
{{- define "bookend.internal.needStage" -}}
  {{- $n := index . 0 -}}
  {{- $stage := index . 1 -}}
  {{- $key := index . 2 -}}
  {{- $verbsOf := dict
        "delete" (ternary "get list watch delete" "get list watch delete patch" (empty $stage.force))
        "release" "get list watch patch" "disarm" "get list watch patch" "patch" "get list watch patch"
        "stop" "get list watch" "wait" "list watch" -}}
  {{- range $verb, $verbs := $verbsOf -}}
    {{- range $i, $selector := get $stage $verb | default list -}}
      {{- $targets := list -}}
      {{- if .defaults -}}
        {{- range $j, $default := $n.b.plan.defaults -}}
          {{- if not .keep -}}
            {{- $targets = append $targets (dict "key" (printf "defaults[%d]" $j) "withContents" .withContents) -}}
            {{- include "bookend.internal.objectTarget" (list $n.b (last $targets) $default) -}}
          {{- end -}}
        {{- end -}}
      {{- else if not .dependents -}}
        {{- $targets = list (dict "key" (printf "%s.%s[%d]" $key $verb $i) "withContents" .withContents) -}}
        {{- include "bookend.internal.selectorTarget" (list $n.b (last $targets) $selector) -}}
      {{- end -}}
      {{- range $targets -}}
        {{- include "bookend.internal.grant" (list $n.grants . $verbs) -}}
        {{- if eq $verb "delete" -}}
          {{- include "bookend.internal.needContents" (list $n .) -}}
        {{- end -}}
      {{- end -}}
      {{- if eq $verb "stop" -}}
        {{- include "bookend.internal.needScale" (list $n $selector "patch") -}}
        {{- include "bookend.internal.needBeside" (list $n $selector "pods" "list watch") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* ($n, target): to see what a deletion would take along. */}}
{{- define "bookend.internal.needContents" -}}
  {{- $n := index . 0 -}}
  {{- $target := index . 1 -}}
  {{- if eq $target.resource "statefulsets.apps" -}}
    {{- include "bookend.internal.grant" (list $n.grants (dict "resource" "persistentvolumeclaims" "namespaces" $target.namespaces) "list") -}}
  {{- else if and (eq $target.resource "namespaces") (not $target.withContents) -}}
    {{- include "bookend.internal.needExtraRules" (list $n $target.key "before it deletes a namespace, teardown lists every kind in it, which the chart cannot derive; set withContents: true to delete it unseen") -}}
  {{- else if eq $target.resource "customresourcedefinitions.apiextensions.k8s.io" -}}
    {{- range $target.names -}}
      {{- if . -}}
        {{- include "bookend.internal.grant" (list $n.grants (dict "resource" . "namespaces" (list "*")) "list") -}}
      {{- else if not $target.withContents -}}
        {{- include "bookend.internal.needExtraRules" (list $n $target.key "before it deletes a CRD, teardown lists its objects, and the chart cannot tell which CRDs these are; give their names, set withContents: true to delete them unseen") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* Teardown and the sidecar both finalize parents. Only the sidecar creates their dependents. */}}
{{- define "bookend.internal.needParents" -}}
  {{- $n := . -}}
  {{- range $entry := $n.sidecar.parents -}}
    {{- $parent := dict -}}
    {{- include "bookend.internal.selectorTarget" (list $n.b $parent .select) -}}
    {{- include "bookend.internal.grant" (list $n.grants $parent "get list watch patch") -}}
    {{- include "bookend.internal.needBeside" (list $n .select "events" "create") -}}
    {{- range .dependents -}}
      {{- $target := dict -}}
      {{- include "bookend.internal.dependentTarget" (list $n.b $target . $parent) -}}
      {{- include "bookend.internal.grant" (list $n.grants $target "get list watch delete") -}}
      {{- include "bookend.internal.needContents" (list $n (set $target "withContents" true)) -}}
      {{- if .force -}}
        {{- include "bookend.internal.grant" (list $n.grants $target "patch") -}}
      {{- end -}}
      {{- if and (eq $n.mode "sidecar") .object (not .retired) (not $entry.retired) -}}
        {{- include "bookend.internal.grant" (list $n.grants $target "create patch") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* ($n, selector, verbs) */}}
{{- define "bookend.internal.need" -}}
  {{- $target := dict -}}
  {{- include "bookend.internal.selectorTarget" (list (index . 0).b $target (index . 1)) -}}
  {{- include "bookend.internal.grant" (list (index . 0).grants $target (index . 2)) -}}
{{- end -}}

{{/* ($n, resource, name or "", verbs): on a built-in resource in the plan's namespace. */}}
{{- define "bookend.internal.needOwn" -}}
  {{- include "bookend.internal.need" (list (index . 0) (dict "resource" (index . 1) "names" (list (index . 2))) (index . 3)) -}}
{{- end -}}

{{/* ($n, selector, resource, verbs): on a built-in resource, wherever the selector looks. */}}
{{- define "bookend.internal.needBeside" -}}
  {{- $target := dict -}}
  {{- include "bookend.internal.selectorTarget" (list (index . 0).b $target (index . 1)) -}}
  {{- /* The Events of cluster-scoped objects live in `default`. */ -}}
  {{- $namespaces := ternary (list "default") $target.namespaces $target.cluster -}}
  {{- include "bookend.internal.need" (list (index . 0) (dict "resource" (index . 2) "namespaces" $namespaces) (index . 3)) -}}
{{- end -}}

{{/* ($n, selector, verbs): on a workload's /scale. A DaemonSet has none. */}}
{{- define "bookend.internal.needScale" -}}
  {{- $selector := pick (index . 1) "resource" "namespaces" "names" -}}
  {{- if ne $selector.resource "daemonsets.apps" -}}
    {{- $_ := set $selector "resource" (printf "%s/scale" $selector.resource) -}}
  {{- end -}}
  {{- include "bookend.internal.need" (list (index . 0) $selector (index . 2)) -}}
{{- end -}}

{{/* ($n, key, why): fails now, and not at uninstall, unless the user has taken the matter in hand. */}}
{{- define "bookend.internal.needExtraRules" -}}
  {{- $n := index . 0 -}}
  {{- if not (get ($n.b.values.rbac.extraRules | default dict) $n.mode) -}}
    {{- fail (printf "%splan.%s: %s, or add the rights to %srbac.extraRules.%s" $n.b.prefix (index . 1) (index . 2) $n.b.prefix $n.mode) -}}
  {{- end -}}
{{- end -}}
