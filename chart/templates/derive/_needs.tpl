{{/*
What each mode needs for a plan. The rights themselves are in the table of _data.tpl, which comes
from the binary. This only walks the plan, as src/rules/needs.rs does, and a test compares the two.
*/}}

{{/* ($b, mode, grants) */}}
{{- define "bookend.internal.needs" -}}
  {{- $b := index . 0 -}}
  {{- $mode := index . 1 -}}
  {{- /* $n is what the templates below share. */ -}}
  {{- $n := dict "b" $b "grants" (index . 2) "mode" $mode "rights" $b.data.rights
        "prepare" ($b.plan.prepare | default dict) "install" ($b.plan.install | default dict)
        "teardown" ($b.plan.teardown | default dict) "sidecar" ($b.plan.sidecar | default dict) -}}
  {{- include "bookend.internal.needOwn" (list $n (concat $n.rights.state $n.rights.record (get $n.rights $mode))) -}}
  {{- include (printf "bookend.internal.needs.%s" $mode) $n -}}
{{- end -}}

{{- define "bookend.internal.needs.prepare" -}}
  {{- $n := . -}}
  {{- include "bookend.internal.needJobs" (list $n (include "bookend.internal.name" (list $n.b "prepare")) "get") -}}
  {{- if $n.b.crds.rollsBack -}}
    {{- include "bookend.internal.needJobs" (list $n (include "bookend.internal.name" (list $n.b "rollback")) "get") -}}
  {{- end -}}
  {{- include "bookend.internal.needGuards" (list $n $n.prepare) -}}
  {{- include "bookend.internal.needStages" $n -}}
  {{- include "bookend.internal.needUndoing" (list $n $n.prepare) -}}
  {{- with concat $n.b.defaultCrds $n.b.crds.dropped -}}
    {{- include "bookend.internal.need" (list $n $n.rights.keptCrd (dict "resource" "customresourcedefinitions.apiextensions.k8s.io" "names" .)) -}}
  {{- end -}}
  {{- include "bookend.internal.needOtherNamespaces" $n -}}
  {{- include "bookend.internal.needDefinitions" $n -}}
  {{- with $n.b.crds.names -}}
    {{- include "bookend.internal.need" (list $n $n.rights.crd (dict "resource" "customresourcedefinitions.apiextensions.k8s.io" "names" .)) -}}
  {{- end -}}
  {{- include "bookend.internal.needHandover" $n -}}
{{- end -}}

{{- define "bookend.internal.needs.install" -}}
  {{- $n := . -}}
  {{- include "bookend.internal.needOwn" (list $n $n.rights.standing) -}}
  {{- include "bookend.internal.needStages" $n -}}
  {{- include "bookend.internal.needDefinitions" $n -}}
  {{- include "bookend.internal.needJobs" (list $n (include "bookend.internal.installJobNames" $n.b) "get") -}}
  {{- range $i, $default := $n.b.plan.defaults -}}
    {{- if not .retired -}}
      {{- $target := dict -}}
      {{- include "bookend.internal.objectTarget" (list $n.b $target $default) -}}
      {{- include "bookend.internal.needOn" (list $n $n.rights.create $target dict) -}}
      {{- if eq (toString .update) "replace" -}}
        {{- include "bookend.internal.needOn" (list $n $n.rights.replace $target dict) -}}
      {{- end -}}
      {{- if hasSuffix ".rbac.authorization.k8s.io" $target.resource -}}
        {{- include "bookend.internal.needExtraRules" (list $n (printf "defaults[%d]" $i) "creating a role or a binding takes the rights that it grants, and the chart never derives bind or escalate; make it a template") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range list $n.prepare $n.install $n.teardown -}}
    {{- include "bookend.internal.needUndoing" (list $n .) -}}
  {{- end -}}
  {{- range $n.b.plan.defaults -}}
    {{- if and (has .object.metadata.name $n.b.defaultCrds) (not .keep) -}}
      {{- include "bookend.internal.needOn" (list $n $n.rights.crdInUse (dict "names" (list .object.metadata.name)) dict) -}}
    {{- end -}}
  {{- end -}}
  {{- range $n.teardown.stages -}}
    {{- range .delete -}}
      {{- if eq (toString .resource) "customresourcedefinitions.apiextensions.k8s.io" -}}
        {{- include "bookend.internal.need" (list $n $n.rights.crdInUse .) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- include "bookend.internal.needHandover" $n -}}
{{- end -}}

{{- define "bookend.internal.needs.teardown" -}}
  {{- $n := . -}}
  {{- include "bookend.internal.needJobs" (list $n (include "bookend.internal.name" (list $n.b "teardown")) "get") -}}
  {{- include "bookend.internal.needJobs" (list $n (include "bookend.internal.installJobNames" $n.b) "get delete") -}}
  {{- $account := include "bookend.internal.name" (list $n.b "install") -}}
  {{- include "bookend.internal.grant" (list $n.grants (dict "resource" "serviceaccounts" "namespaces" (list $n.b.namespace) "names" (list $account)) "get") -}}
  {{- include "bookend.internal.needOwn" (list $n $n.rights.standing) -}}
  {{- include "bookend.internal.needGuards" (list $n $n.teardown) -}}
  {{- /* The implied stage. One that places the defaults needs the same and perhaps more. */ -}}
  {{- include "bookend.internal.needStage" (list $n (dict "delete" (list (dict "defaults" true))) "" "rights") -}}
  {{- include "bookend.internal.needStages" $n -}}
  {{- include "bookend.internal.needUndoing" (list $n $n.teardown) -}}
  {{- include "bookend.internal.needParents" $n -}}
  {{- include "bookend.internal.needOtherNamespaces" $n -}}
  {{- include "bookend.internal.needDefinitions" $n -}}
  {{- if include "bookend.internal.keepsAccess" $n.b -}}
    {{- $anchor := printf "bookend:%s:%s:kept" $n.b.namespace $n.b.name -}}
    {{- include "bookend.internal.grant" (list $n.grants (dict "resource" "clusterroles.rbac.authorization.k8s.io" "namespaces" (list "*") "names" (list $anchor)) "get delete") -}}
  {{- end -}}
  {{- if $n.b.grantsChecks -}}
    {{- include "bookend.internal.needInstallers" $n -}}
  {{- end -}}
{{- end -}}

{{/*
To see whether the installer means to remove the release. Whoever installs with Helm may have no
cluster-wide rights to pass on, unless the plan needs some anyway.
*/}}
{{- define "bookend.internal.needInstallers" -}}
  {{- $served := .b.root.Capabilities.APIVersions -}}
  {{- $scope := .b.namespace -}}
  {{- range .grants -}}
    {{- $scope = ternary "*" $scope (eq .namespace "*") -}}
  {{- end -}}
  {{- if .b.isArgoCds -}}
    {{- /* It ignores weights, so the teardown waits for earlier hooks itself. */ -}}
    {{- include "bookend.internal.grant" (list .grants (dict "resource" "jobs.batch" "namespaces" (list .b.namespace)) "list") -}}
    {{- if $served.Has "argoproj.io/v1alpha1/Application" -}}
      {{- include "bookend.internal.grant" (list .grants (dict "resource" "applications.argoproj.io" "namespaces" (list "*")) "list") -}}
    {{- end -}}
  {{- else -}}
    {{- $mayBeFlux := not (include "bookend.internal.printsLogs" .b) -}}
    {{- if and $mayBeFlux (or ($served.Has "helm.toolkit.fluxcd.io/v2") ($served.Has "helm.toolkit.fluxcd.io/v2beta1")) -}}
      {{- include "bookend.internal.grant" (list .grants (dict "resource" "helmreleases.helm.toolkit.fluxcd.io" "namespaces" (list $scope)) "get") -}}
    {{- end -}}
    {{- if and (eq $scope "*") ($served.Has "helm.cattle.io/v1") -}}
      {{- include "bookend.internal.grant" (list .grants (dict "resource" "helmcharts.helm.cattle.io" "namespaces" (list "*") "names" (list .b.root.Release.Name)) "list") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "bookend.internal.needs.sidecar" -}}
  {{- $n := . -}}
  {{- $shutdown := $n.sidecar.onShutdown | default dict -}}
  {{- if ne ($shutdown.when | default "auto") "never" -}}
    {{- include "bookend.internal.needOwn" (list $n $n.rights.shutdown) -}}
    {{- include "bookend.internal.needGuards" (list $n $n.teardown) -}}
    {{- range $stage := $n.teardown.stages -}}
      {{- range $verb, $definition := $n.b.data.verbs -}}
        {{- if and .runsAtShutdown (hasKey $stage $verb) (or (not (kindIs "slice" $shutdown.stages)) (has $stage.name $shutdown.stages)) -}}
          {{- include "bookend.internal.needStage" (list $n $stage "" "rights") -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- include "bookend.internal.needParents" $n -}}
  {{- range $n.sidecar.references -}}
    {{- include "bookend.internal.need" (list $n $n.rights.referrer .select) -}}
    {{- range .touch | default (list .select) -}}
      {{- include "bookend.internal.need" (list $n $n.rights.woken .) -}}
    {{- end -}}
  {{- end -}}
  {{- $leads := or $n.sidecar.parents $n.sidecar.references -}}
  {{- range $n.b.plan.defaults -}}
    {{- if and .restore (not .retired) -}}
      {{- $leads = true -}}
      {{- $target := dict -}}
      {{- include "bookend.internal.objectTarget" (list $n.b $target .) -}}
      {{- include "bookend.internal.needOn" (list $n $n.rights.create $target dict) -}}
    {{- end -}}
  {{- end -}}
  {{- if $leads -}}
    {{- include "bookend.internal.needOwn" (list $n $n.rights.lease) -}}
  {{- end -}}
  {{- include "bookend.internal.needDefinitions" $n -}}
  {{- if include "bookend.internal.keepsAccess" $n.b -}}
    {{- include "bookend.internal.needAccess" (list $n.b $n.grants) -}}
  {{- end -}}
{{- end -}}

{{/* ($n, a section of the plan) */}}
{{- define "bookend.internal.needGuards" -}}
  {{- $n := index . 0 -}}
  {{- range concat ((index . 1).refuseIf | default list) ((index . 1).refuseUnless | default list) -}}
    {{- include "bookend.internal.need" (list $n $n.rights.guard .) -}}
  {{- end -}}
{{- end -}}

{{/* ($n, a section of the plan): to put back what its stages change. */}}
{{- define "bookend.internal.needUndoing" -}}
  {{- range (index . 1).stages -}}
    {{- include "bookend.internal.needStage" (list (index $ 0) . "" "undoRights") -}}
  {{- end -}}
{{- end -}}

{{/* To make the roles by which the mode passes those rights, and those on its CRDs, to the next hook. */}}
{{- define "bookend.internal.needHandover" -}}
  {{- $passed := set (omit . "grants") "grants" dict -}}
  {{- include "bookend.internal.needUndoing" (list $passed (get . .mode)) -}}
  {{- $scopes := and (eq .mode "prepare") .b.crds.rollsBack (list "*") | default list -}}
  {{- range $passed.grants -}}
    {{- $scopes = append $scopes .namespace -}}
  {{- end -}}
  {{- range $scope := uniq $scopes -}}
    {{- range $resource, $verbs := dict "roles" "get create patch delete" "rolebindings" "get create patch" -}}
      {{- $target := dict "namespaces" (list $scope) "names" (list (printf "bookend:%s:%s:handover" $.b.namespace $.b.name))
            "resource" (printf "%s%s.rbac.authorization.k8s.io" (ternary "cluster" "" (eq $scope "*")) $resource) -}}
      {{- include "bookend.internal.grant" (list $.grants $target $verbs) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/*
($b, grants): if this upgrade is refused, an uninstall runs this revision's teardown Job on the plan
that is installed now. Only Helm itself can look that up.
*/}}
{{- define "bookend.internal.needInstalledPlan" -}}
  {{- $b := index . 0 -}}
  {{- $installed := and $b.root.Release.IsUpgrade (lookup "v1" "ConfigMap" $b.namespace (printf "%s-bookend-plan" $b.name)) | default dict -}}
  {{- $text := dig "data" "plan.yaml" $b.text $installed -}}
  {{- $plan := fromYaml $text | default dict -}}
  {{- if and (ne $text $b.text) $plan.name -}}
    {{- $grants := dict -}}
    {{- include "bookend.internal.needs" (list (set (set (omit $b "plan") "plan" $plan) "isInstalled" true) "teardown" $grants) -}}
    {{- /* Its Roles in other namespaces are no hooks, and are still there. */ -}}
    {{- range $grants -}}
      {{- if has .namespace (list "*" $b.namespace) -}}
        {{- include "bookend.internal.grant" (list (index $ 1) (dict "resource" .resource "namespaces" (list .namespace) "names" (list .name)) (join " " .verbs)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* The stages of the mode's own section. */}}
{{- define "bookend.internal.needStages" -}}
  {{- range $i, $stage := (get . .mode).stages -}}
    {{- include "bookend.internal.needStage" (list $ $stage (printf "%s.stages[%d]" $.mode $i) "rights") -}}
  {{- end -}}
{{- end -}}

{{/* ($n, stage, its key, "rights" or "undoRights") */}}
{{- define "bookend.internal.needStage" -}}
  {{- $n := index . 0 -}}
  {{- $stage := index . 1 -}}
  {{- $key := index . 2 -}}
  {{- if eq (index . 3) "rights" -}}
    {{- include "bookend.internal.needGuards" (list $n (dict "refuseIf" $stage.skipIf "refuseUnless" $stage.skipUnless)) -}}
  {{- end -}}
  {{- range $verb, $definition := $n.b.data.verbs -}}
    {{- $rights := get $definition (index $ 3) -}}
    {{- range $i, $selector := and $rights (get $stage $verb) | default list -}}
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
        {{- include "bookend.internal.needOn" (list $n $rights . $stage) -}}
        {{- if and (eq $verb "delete") (not .withContents) -}}
          {{- include "bookend.internal.refuseUnknownContents" (list $n .) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* ($n, target): the chart cannot know what a namespace holds, nor a CRD that is not named. */}}
{{- define "bookend.internal.refuseUnknownContents" -}}
  {{- $target := index . 1 -}}
  {{- if eq $target.resource "namespaces" -}}
    {{- include "bookend.internal.needExtraRules" (list (index . 0) $target.key "before it deletes a namespace, teardown lists every kind in it, which the chart cannot derive; set withContents: true to delete it unseen") -}}
  {{- else if and (eq $target.resource "customresourcedefinitions.apiextensions.k8s.io") (has "" $target.names) -}}
    {{- include "bookend.internal.needExtraRules" (list (index . 0) $target.key "before it deletes a CRD, teardown lists its objects, and the chart cannot tell which CRDs these are; give their names, set withContents: true to delete them unseen") -}}
  {{- end -}}
{{- end -}}

{{/* Teardown and the sidecar both finalize parents. Only the sidecar creates their dependents. */}}
{{- define "bookend.internal.needParents" -}}
  {{- $n := . -}}
  {{- range $entry := $n.sidecar.parents -}}
    {{- $parent := dict -}}
    {{- include "bookend.internal.selectorTarget" (list $n.b $parent .select) -}}
    {{- include "bookend.internal.needOn" (list $n $n.rights.parent $parent dict) -}}
    {{- range .dependents -}}
      {{- $target := dict "withContents" true -}}
      {{- include "bookend.internal.dependentTarget" (list $n.b $target . $parent) -}}
      {{- include "bookend.internal.needOn" (list $n $n.rights.dependent $target .) -}}
      {{- if and (eq $n.mode "sidecar") .object (not .retired) (not $entry.retired) -}}
        {{- include "bookend.internal.needOn" (list $n $n.rights.create $target dict) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* A namespace that is gone took its Role along, so a 403 there has to be told from absence. */}}
{{- define "bookend.internal.needOtherNamespaces" -}}
  {{- $n := . -}}
  {{- range values $n.grants -}}
    {{- if not (has .namespace (list "*" $n.b.namespace)) -}}
      {{- include "bookend.internal.need" (list $n $n.rights.proofOfAbsence (dict "resource" "namespaces" "names" (list .namespace))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* These are asked for only beside other cluster-wide rights, since whoever installs the chart may have none. Prepare cannot do without them. */}}
{{- define "bookend.internal.needDefinitions" -}}
  {{- $n := . -}}
  {{- $wide := eq $n.mode "prepare" -}}
  {{- range $n.grants -}}
    {{- $wide = or $wide (eq .namespace "*") -}}
  {{- end -}}
  {{- if and $wide $n.b.grantsChecks -}}
    {{- range values $n.grants -}}
      {{- if and (has "list" .verbs) (hasPrefix "*." .resource) -}}
        {{- include "bookend.internal.need" (list $n $n.rights.proofForAGroup (dict "resource" "customresourcedefinitions.apiextensions.k8s.io")) -}}
      {{- else if and (has "list" .verbs) (regexMatch "[.].*[.]" .resource) (not (hasKey $n.b.kinds .resource)) -}}
        {{- include "bookend.internal.need" (list $n $n.rights.proofOfAbsence (dict "resource" "customresourcedefinitions.apiextensions.k8s.io" "names" (list .resource))) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* ($n, names with commas between, verbs): on the chart's own Jobs, which the plan does not know. */}}
{{- define "bookend.internal.needJobs" -}}
  {{- $n := index . 0 -}}
  {{- include "bookend.internal.grant" (list $n.grants (dict "resource" "jobs.batch" "namespaces" (list $n.b.namespace) "names" (splitList "," (index . 1))) (index . 2)) -}}
{{- end -}}

{{/* ($n, rights): those that take no selector. */}}
{{- define "bookend.internal.needOwn" -}}
  {{- include "bookend.internal.needOn" (list (index . 0) (index . 1) dict dict) -}}
{{- end -}}

{{/* ($n, rights, selector) */}}
{{- define "bookend.internal.need" -}}
  {{- $target := dict -}}
  {{- include "bookend.internal.selectorTarget" (list (index . 0).b $target (index . 2)) -}}
  {{- include "bookend.internal.needOn" (list (index . 0) (index . 1) $target dict) -}}
{{- end -}}

{{/* ($n, rights, target, the stage or entry): applies rows of the table. `On` in src/plan/permission.rs explains `on`. */}}
{{- define "bookend.internal.needOn" -}}
  {{- $n := index . 0 -}}
  {{- $target := index . 2 -}}
  {{- $entry := index . 3 -}}
  {{- range $right := index . 1 -}}
    {{- $isCheck := or .isCheck (and (eq .on "contents") $target.withContents) -}}
    {{- if and (or (not .only) (eq .only $target.resource)) (or (not .with) (get $entry .with)) (or (not $isCheck) $n.b.grantsChecks) -}}
      {{- $targets := list $target -}}
      {{- if and (eq .on "scale") (ne $target.resource "daemonsets.apps") -}}
        {{- $targets = list (set (pick $target "namespaces" "names") "resource" (printf "%s/scale" $target.resource)) -}}
      {{- else if eq .on "status" -}}
        {{- $targets = list (set (pick $target "namespaces" "names") "resource" (printf "%s/status" $target.resource)) -}}
      {{- else if eq .on "anyName" -}}
        {{- $targets = list (pick $target "resource" "namespaces") -}}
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
        {{- $name := ternary "" (printf "%s-bookend-%v" $n.b.name .suffix) (empty .suffix) -}}
        {{- $targets = list (dict "resource" .resource "namespaces" (list $n.b.namespace) "names" (list $name)) -}}
      {{- else if eq .on "ownNamespace" -}}
        {{- $targets = list (dict "resource" "namespaces" "namespaces" (list "*") "names" (list $n.b.namespace)) -}}
      {{- end -}}
      {{- range $targets -}}
        {{- include "bookend.internal.grant" (list $n.grants . $right.verbs) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* ($n, key, why): fails now, and not at uninstall, unless the user has taken the matter in hand. */}}
{{- define "bookend.internal.needExtraRules" -}}
  {{- $n := index . 0 -}}
  {{- if not (or $n.b.isInstalled (get ($n.b.values.rbac.extraRules | default dict) $n.mode)) -}}
    {{- fail (printf "%splan.%s: %s, or add the rights to %srbac.extraRules.%s" $n.b.prefix (index . 1) (index . 2) $n.b.prefix $n.mode) -}}
  {{- end -}}
{{- end -}}
