{{/*
What each mode needs for a plan. The rights themselves are in the table of generated/_data.tpl, which
comes from the binary. This only walks the plan, as src/rules/needs.rs does, and a test compares the two.

A template here that lists no arguments takes `$needs`:

  bookend, mode
  grants    what is needed so far: see `grant` in _rules.tpl
  rights    the table
  prepare, install, teardown, sidecar    the plan's sections, each a map even where the plan has none
*/}}

{{/* (bookend, mode, grants): adds the mode's needs to `grants`. */}}
{{- define "bookend.internal.needs" -}}
  {{- $rights := .bookend.data.rights -}}
  {{- $needs := dict "bookend" .bookend "mode" .mode "grants" .grants "rights" $rights -}}
  {{- range $section := list "prepare" "install" "teardown" "sidecar" -}}
    {{- $_ := set $needs $section (get $.bookend.plan $section | default dict) -}}
  {{- end -}}
  {{- include "bookend.internal.need" (dict "needs" $needs "rights" (concat $rights.state $rights.record (get $rights .mode))) -}}
  {{- include (printf "bookend.internal.needs.%s" .mode) $needs -}}
  {{- include "bookend.internal.needCertificates" $needs -}}
{{- end -}}

{{- define "bookend.internal.needs.prepare" -}}
  {{- $crds := .bookend.crds -}}
  {{- include "bookend.internal.needJobs" (dict "needs" $ "names" (list .bookend.names.prepare) "verbs" "get") -}}
  {{- if .bookend.rollsBack -}}
    {{- include "bookend.internal.needJobs" (dict "needs" $ "names" (list .bookend.names.rollback) "verbs" "get") -}}
  {{- end -}}
  {{- include "bookend.internal.needGuards" (dict "needs" $ "section" .prepare) -}}
  {{- include "bookend.internal.needStages" $ -}}
  {{- include "bookend.internal.needUndoing" (dict "needs" $ "section" .prepare) -}}
  {{- with concat .bookend.defaultCrds $crds.dropped -}}
    {{- include "bookend.internal.needCrds" (dict "needs" $ "rights" $.rights.keptCrd "names" .) -}}
  {{- end -}}
  {{- include "bookend.internal.needOtherNamespaces" $ -}}
  {{- include "bookend.internal.needDefinitions" $ -}}
  {{- with $crds.names -}}
    {{- include "bookend.internal.needCrds" (dict "needs" $ "rights" $.rights.crd "names" .) -}}
  {{- end -}}
  {{- include "bookend.internal.needHandover" $ -}}
{{- end -}}

{{- define "bookend.internal.needs.install" -}}
  {{- include "bookend.internal.need" (dict "needs" $ "rights" .rights.ownWorkloads) -}}
  {{- include "bookend.internal.needStages" $ -}}
  {{- include "bookend.internal.needDefinitions" $ -}}
  {{- include "bookend.internal.needJobs" (dict "needs" $ "names" .bookend.installJobs "verbs" "get") -}}
  {{- range $i, $default := .bookend.plan.defaults -}}
    {{- if not .retired -}}
      {{- $target := include "bookend.internal.objectTarget" (dict "bookend" $.bookend "entry" $default) | fromJson -}}
      {{- include "bookend.internal.need" (dict "needs" $ "rights" $.rights.create "target" $target) -}}
      {{- if eq (toString .update) "replace" -}}
        {{- include "bookend.internal.need" (dict "needs" $ "rights" $.rights.replace "target" $target) -}}
      {{- end -}}
      {{- if hasSuffix ".rbac.authorization.k8s.io" $target.resource -}}
        {{- include "bookend.internal.requireExtraRules" (dict "needs" $ "key" (printf "defaults[%d]" $i)
              "reason" "creating a role or a binding takes the rights that it grants, and the chart never derives bind or escalate; make it a template") -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range list .prepare .install .teardown -}}
    {{- include "bookend.internal.needUndoing" (dict "needs" $ "section" .) -}}
  {{- end -}}
  {{- range .bookend.plan.defaults -}}
    {{- if and (has .object.metadata.name $.bookend.defaultCrds) (not .keep) -}}
      {{- include "bookend.internal.needCrds" (dict "needs" $ "rights" $.rights.crdInUse "names" (list .object.metadata.name)) -}}
    {{- end -}}
  {{- end -}}
  {{- range .teardown.stages -}}
    {{- range .delete -}}
      {{- if eq (toString .resource) "customresourcedefinitions.apiextensions.k8s.io" -}}
        {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" $.rights.crdInUse "selector" .) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- include "bookend.internal.needHandover" $ -}}
{{- end -}}

{{- define "bookend.internal.needs.teardown" -}}
  {{- $bookend := .bookend -}}
  {{- include "bookend.internal.needJobs" (dict "needs" $ "names" (list $bookend.names.teardown) "verbs" "get") -}}
  {{- include "bookend.internal.needJobs" (dict "needs" $ "names" $bookend.installJobs "verbs" "get delete") -}}
  {{- include "bookend.internal.grant" (dict "grants" .grants "verbs" "get"
        "resource" "serviceaccounts" "namespaces" (list $bookend.namespace) "names" (list $bookend.names.install)) -}}
  {{- include "bookend.internal.need" (dict "needs" $ "rights" .rights.ownWorkloads) -}}
  {{- include "bookend.internal.needGuards" (dict "needs" $ "section" .teardown) -}}
  {{- /* The implied stage. One that places the defaults needs the same and perhaps more. */ -}}
  {{- include "bookend.internal.needStage" (dict "needs" $ "stage" (dict "delete" (list (dict "defaults" true)))) -}}
  {{- include "bookend.internal.needStages" $ -}}
  {{- include "bookend.internal.needUndoing" (dict "needs" $ "section" .teardown) -}}
  {{- include "bookend.internal.needParents" $ -}}
  {{- include "bookend.internal.needOtherNamespaces" $ -}}
  {{- include "bookend.internal.needDefinitions" $ -}}
  {{- if include "bookend.internal.keepsAccess" $bookend -}}
    {{- $kept := printf "bookend:%s:%s:kept" $bookend.namespace $bookend.name -}}
    {{- include "bookend.internal.grant" (dict "grants" .grants "verbs" "get delete"
          "resource" "clusterroles.rbac.authorization.k8s.io" "namespaces" (list "*") "names" (list $kept)) -}}
  {{- end -}}
  {{- if $bookend.grantsChecks -}}
    {{- include "bookend.internal.needInstallers" $ -}}
  {{- end -}}
{{- end -}}

{{- define "bookend.internal.needs.sidecar" -}}
  {{- $shutdown := .sidecar.onShutdown | default dict -}}
  {{- if ne ($shutdown.when | default "auto") "never" -}}
    {{- include "bookend.internal.need" (dict "needs" $ "rights" .rights.shutdown) -}}
    {{- include "bookend.internal.needGuards" (dict "needs" $ "section" .teardown) -}}
    {{- range $stage := .teardown.stages -}}
      {{- $isChosen := or (not (kindIs "slice" $shutdown.stages)) (has $stage.name $shutdown.stages) -}}
      {{- range $verb, $definition := $.bookend.data.verbs -}}
        {{- if and $isChosen $definition.runsAtShutdown (hasKey $stage $verb) -}}
          {{- include "bookend.internal.needStage" (dict "needs" $ "stage" $stage) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- include "bookend.internal.needParents" $ -}}
  {{- range .sidecar.references -}}
    {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" $.rights.referrer "selector" .select) -}}
    {{- range .touch | default (list .select) -}}
      {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" $.rights.woken "selector" .) -}}
    {{- end -}}
  {{- end -}}
  {{- $needsLease := or .sidecar.parents .sidecar.references .bookend.plan.certificates -}}
  {{- range .bookend.plan.defaults -}}
    {{- if and .restore (not .retired) -}}
      {{- $needsLease = true -}}
      {{- $target := include "bookend.internal.objectTarget" (dict "bookend" $.bookend "entry" .) | fromJson -}}
      {{- include "bookend.internal.need" (dict "needs" $ "rights" $.rights.create "target" $target) -}}
    {{- end -}}
  {{- end -}}
  {{- if $needsLease -}}
    {{- include "bookend.internal.need" (dict "needs" $ "rights" .rights.lease) -}}
  {{- end -}}
  {{- include "bookend.internal.needDefinitions" $ -}}
  {{- if include "bookend.internal.keepsAccess" .bookend -}}
    {{- include "bookend.internal.needKeptAccess" $ -}}
  {{- end -}}
{{- end -}}

{{/*
To see whether the installer means to remove the release. Whoever installs with Helm may have no
cluster-wide rights to pass on, unless the plan needs some anyway.
*/}}
{{- define "bookend.internal.needInstallers" -}}
  {{- $served := .bookend.root.Capabilities.APIVersions -}}
  {{- $scope := .bookend.namespace -}}
  {{- if include "bookend.internal.isClusterWide" $ -}}
    {{- $scope = "*" -}}
  {{- end -}}
  {{- if .bookend.isArgoCd -}}
    {{- /* It ignores weights, so the teardown waits for earlier hooks itself. */ -}}
    {{- include "bookend.internal.needJobs" (dict "needs" $ "verbs" "list") -}}
    {{- if $served.Has "argoproj.io/v1alpha1/Application" -}}
      {{- include "bookend.internal.grant" (dict "grants" .grants "verbs" "list"
            "resource" "applications.argoproj.io" "namespaces" (list "*")) -}}
    {{- end -}}
  {{- else -}}
    {{- $mayBeFlux := not .bookend.printsLogs -}}
    {{- if and $mayBeFlux (or ($served.Has "helm.toolkit.fluxcd.io/v2") ($served.Has "helm.toolkit.fluxcd.io/v2beta1")) -}}
      {{- include "bookend.internal.grant" (dict "grants" .grants "verbs" "get"
            "resource" "helmreleases.helm.toolkit.fluxcd.io" "namespaces" (list $scope)) -}}
    {{- end -}}
    {{- if and (eq $scope "*") ($served.Has "helm.cattle.io/v1") -}}
      {{- include "bookend.internal.grant" (dict "grants" .grants "verbs" "list"
            "resource" "helmcharts.helm.cattle.io" "namespaces" (list "*") "names" (list .bookend.root.Release.Name)) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* Whether any need so far is cluster-wide. */}}
{{- define "bookend.internal.isClusterWide" -}}
  {{- range .grants -}}
    {{- if eq .namespace "*" -}}true{{- end -}}
  {{- end -}}
{{- end -}}

{{/* (needs, section) */}}
{{- define "bookend.internal.needGuards" -}}
  {{- range concat (.section.refuseIf | default list) (.section.refuseUnless | default list) -}}
    {{- include "bookend.internal.needSelected" (dict "needs" $.needs "rights" $.needs.rights.guard "selector" .) -}}
  {{- end -}}
{{- end -}}

{{/* (needs, section): to put back what its stages change. */}}
{{- define "bookend.internal.needUndoing" -}}
  {{- range .section.stages -}}
    {{- include "bookend.internal.needVerb" (dict "needs" $.needs "stage" . "column" "undoRights") -}}
  {{- end -}}
{{- end -}}

{{/* To make the roles by which the mode passes those rights, and those on its CRDs, to the next hook. */}}
{{- define "bookend.internal.needHandover" -}}
  {{- $passed := set (omit $ "grants") "grants" dict -}}
  {{- include "bookend.internal.needUndoing" (dict "needs" $passed "section" (get $ .mode)) -}}
  {{- $scopes := list -}}
  {{- if and (eq .mode "prepare") .bookend.crds.rollsBack -}}
    {{- $scopes = list "*" -}}
  {{- end -}}
  {{- range $passed.grants -}}
    {{- $scopes = append $scopes .namespace -}}
  {{- end -}}
  {{- $names := list (printf "bookend:%s:%s:handover" .bookend.namespace .bookend.name) -}}
  {{- range $scope := uniq $scopes -}}
    {{- $role := ternary "clusterrole" "role" (eq $scope "*") -}}
    {{- include "bookend.internal.grant" (dict "grants" $.grants "verbs" "get create patch delete"
          "resource" (printf "%ss.rbac.authorization.k8s.io" $role) "namespaces" (list $scope) "names" $names) -}}
    {{- include "bookend.internal.grant" (dict "grants" $.grants "verbs" "get create patch"
          "resource" (printf "%sbindings.rbac.authorization.k8s.io" $role) "namespaces" (list $scope) "names" $names) -}}
  {{- end -}}
{{- end -}}

{{/*
(bookend, grants): if this upgrade is refused, an uninstall runs this revision's teardown Job on the plan
that is installed now. Only Helm itself can look that up.
*/}}
{{- define "bookend.internal.needInstalledPlan" -}}
  {{- $bookend := .bookend -}}
  {{- $text := $bookend.text -}}
  {{- if $bookend.root.Release.IsUpgrade -}}
    {{- $configMap := lookup "v1" "ConfigMap" $bookend.namespace (printf "%s-bookend-plan" $bookend.name) -}}
    {{- $text = dig "data" "plan.yaml" $text ($configMap | default dict) -}}
  {{- end -}}
  {{- $plan := dict -}}
  {{- if ne $text $bookend.text -}}
    {{- $plan = fromYaml $text | default dict -}}
  {{- end -}}
  {{- if $plan.name -}}
    {{- $installed := omit $bookend "plan" -}}
    {{- $_ := set $installed "plan" $plan -}}
    {{- $_ := set $installed "isInstalled" true -}}
    {{- $grants := dict -}}
    {{- include "bookend.internal.needs" (dict "bookend" $installed "mode" "teardown" "grants" $grants) -}}
    {{- /* Its Roles in other namespaces are no hooks, and are still there. */ -}}
    {{- range $grants -}}
      {{- if has .namespace (list "*" $bookend.namespace) -}}
        {{- include "bookend.internal.grant" (dict "grants" $.grants "verbs" (join " " .verbs)
              "resource" .resource "namespaces" (list .namespace) "names" (list .name)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* The stages of the mode's own section. */}}
{{- define "bookend.internal.needStages" -}}
  {{- range $i, $stage := (get $ .mode).stages -}}
    {{- include "bookend.internal.needStage" (dict "needs" $ "stage" $stage "key" (printf "%s.stages[%d]" $.mode $i)) -}}
  {{- end -}}
{{- end -}}

{{/* (needs, stage, key?: where it is in the plan, for messages) */}}
{{- define "bookend.internal.needStage" -}}
  {{- $conditions := concat (.stage.skipIf | default list) (.stage.skipUnless | default list) -}}
  {{- if .stage.lastInstallation -}}
    {{- $bookend := .needs.bookend -}}
    {{- if not $bookend.plan.installations -}}
      {{- fail (printf "%splan.%s.lastInstallation: %s" $bookend.prefix .key $bookend.data.noInstallations) -}}
    {{- end -}}
    {{- $conditions = concat $conditions $bookend.plan.installations -}}
  {{- end -}}
  {{- range $conditions -}}
    {{- include "bookend.internal.needSelected" (dict "needs" $.needs "rights" $.needs.rights.guard "selector" .) -}}
  {{- end -}}
  {{- include "bookend.internal.needVerb" (dict "needs" .needs "stage" .stage "key" .key "column" "rights") -}}
{{- end -}}

{{/* (needs, stage, key?, column: "rights" or "undoRights"): that column of the verb's, on all that the stage selects. */}}
{{- define "bookend.internal.needVerb" -}}
  {{- $bookend := .needs.bookend -}}
  {{- range $verb, $definition := $bookend.data.verbs -}}
    {{- if and (hasKey $.stage $verb) (get $definition $.column) -}}
      {{- range $i, $selector := get $.stage $verb -}}
        {{- $targets := list -}}
        {{- if $selector.defaults -}}
          {{- range $j, $default := $bookend.plan.defaults -}}
            {{- if not $default.keep -}}
              {{- $target := include "bookend.internal.objectTarget" (dict "bookend" $bookend "entry" $default) | fromJson -}}
              {{- $_ := set $target "key" (printf "defaults[%d]" $j) -}}
              {{- $_ := set $target "withContents" $default.withContents -}}
              {{- $targets = append $targets $target -}}
            {{- end -}}
          {{- end -}}
        {{- else if not $selector.dependents -}}
          {{- $target := include "bookend.internal.selectorTarget" (dict "bookend" $bookend "selector" $selector) | fromJson -}}
          {{- $_ := set $target "key" (printf "%s.%s[%d]" ($.key | default "") $verb $i) -}}
          {{- $_ := set $target "withContents" $selector.withContents -}}
          {{- $targets = list $target -}}
        {{- end -}}
        {{- range $target := $targets -}}
          {{- include "bookend.internal.need" (dict "needs" $.needs "rights" (get $definition $.column) "target" $target "entry" $.stage) -}}
          {{- if and (eq $verb "delete") (not $target.withContents) -}}
            {{- include "bookend.internal.refuseUnknownContents" (dict "needs" $.needs "target" $target) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* (needs, target): the chart cannot know what a namespace holds, nor a CRD that is not named. */}}
{{- define "bookend.internal.refuseUnknownContents" -}}
  {{- if eq .target.resource "namespaces" -}}
    {{- include "bookend.internal.requireExtraRules" (dict "needs" .needs "key" .target.key
          "reason" "before it deletes a namespace, teardown lists every kind in it, which the chart cannot derive; set withContents: true to delete it unseen") -}}
  {{- else if and (eq .target.resource "customresourcedefinitions.apiextensions.k8s.io") (has "" .target.names) -}}
    {{- include "bookend.internal.requireExtraRules" (dict "needs" .needs "key" .target.key
          "reason" "before it deletes a CRD, teardown lists its objects, and the chart cannot tell which CRDs these are; give their names, set withContents: true to delete them unseen") -}}
  {{- end -}}
{{- end -}}

{{/* (needs, key, reason): fails now, and not at uninstall, unless the user has given the mode rules of their own. */}}
{{- define "bookend.internal.requireExtraRules" -}}
  {{- $bookend := .needs.bookend -}}
  {{- if not (or $bookend.isInstalled (get ($bookend.values.rbac.extraRules | default dict) .needs.mode)) -}}
    {{- fail (printf "%splan.%s: %s, or add the rights to %srbac.extraRules.%s" $bookend.prefix .key .reason $bookend.prefix .needs.mode) -}}
  {{- end -}}
{{- end -}}

{{/* Teardown and the sidecar both finalize parents. Only the sidecar creates their dependents. */}}
{{- define "bookend.internal.needParents" -}}
  {{- range $entry := .sidecar.parents -}}
    {{- $parent := include "bookend.internal.selectorTarget" (dict "bookend" $.bookend "selector" $entry.select) | fromJson -}}
    {{- include "bookend.internal.need" (dict "needs" $ "rights" $.rights.parent "target" $parent) -}}
    {{- range $dependent := $entry.dependents -}}
      {{- $target := include "bookend.internal.dependentTarget" (dict "bookend" $.bookend "dependent" $dependent "parent" $parent) | fromJson -}}
      {{- $_ := set $target "withContents" true -}}
      {{- include "bookend.internal.need" (dict "needs" $ "rights" $.rights.dependent "target" $target "entry" $dependent) -}}
      {{- if and (eq $.mode "sidecar") $dependent.object (not $dependent.retired) (not $entry.retired) -}}
        {{- include "bookend.internal.need" (dict "needs" $ "rights" $.rights.create "target" $target) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* A namespace that is gone took its Role along, so a 403 there has to be told from absence. */}}
{{- define "bookend.internal.needOtherNamespaces" -}}
  {{- $namespaces := list -}}
  {{- range .grants -}}
    {{- $namespaces = append $namespaces .namespace -}}
  {{- end -}}
  {{- with without (uniq $namespaces) "*" .bookend.namespace -}}
    {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" $.rights.proofOfAbsence "selector" (dict "resource" "namespaces" "names" .)) -}}
  {{- end -}}
{{- end -}}

{{/*
The CRDs of the kinds that the mode lists. They are asked for only beside other cluster-wide rights,
since whoever installs the chart may have none. Prepare cannot do without them.
*/}}
{{- define "bookend.internal.needDefinitions" -}}
  {{- if and .bookend.grantsChecks (or (eq .mode "prepare") (include "bookend.internal.isClusterWide" $)) -}}
    {{- $listed := list -}}
    {{- range .grants -}}
      {{- if has "list" .verbs -}}
        {{- $listed = append $listed .resource -}}
      {{- end -}}
    {{- end -}}
    {{- range $resource := uniq $listed -}}
      {{- if hasPrefix "*." $resource -}}
        {{- include "bookend.internal.needCrds" (dict "needs" $ "rights" $.rights.proofForAGroup) -}}
      {{- else if and (not (hasKey $.bookend.kinds $resource)) (regexMatch "[.].*[.]" $resource) -}}
        {{- include "bookend.internal.needCrds" (dict "needs" $ "rights" $.rights.proofOfAbsence "names" (list $resource)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* (needs, names?, verbs): on the chart's own Jobs, which the plan does not know. */}}
{{- define "bookend.internal.needJobs" -}}
  {{- include "bookend.internal.grant" (dict "grants" .needs.grants "verbs" .verbs
        "resource" "jobs.batch" "namespaces" (list .needs.bookend.namespace) "names" .names) -}}
{{- end -}}
