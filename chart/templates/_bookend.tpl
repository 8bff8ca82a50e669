{{/*
The two public templates. Both take the host chart's root context and leave it unchanged.
Everything named `bookend.internal.*` may change in any release.

  objects/     what is rendered, as YAML
  derive/      what follows from the values and the plan: names, rights and refusals
  generated/   the binary's schema and tables, written by scripts/generate

An internal template takes a dict of named arguments, which its comment lists. One that lists none
takes `$bookend`, the context that derive/_context.tpl describes.
*/}}

{{/* The plan's ConfigMap, the Jobs, their RBAC and the sidecar's, and the delete warnings. */}}
{{- define "bookend.hooks" -}}
  {{- $bookend := dict "root" . -}}
  {{- include "bookend.internal.load" $bookend -}}
  {{- $values := $bookend.values -}}
  {{- if $values.enabled -}}
    {{- include "bookend.internal.loadHooks" $bookend -}}
    {{- $names := $bookend.names -}}
    {{- $installs := or $values.install.enabled $values.install.alongside -}}

    {{- include "bookend.internal.planConfigMap" $bookend -}}
    {{- include "bookend.internal.warningPolicy" $bookend -}}

    {{- if $bookend.prepares -}}
      {{- include "bookend.internal.refuseLastingPause" $bookend -}}
      {{- include "bookend.internal.refuseUninjectedCertificates" $bookend -}}
      {{- include "bookend.internal.loadCrds" $bookend -}}
      {{- $_ := set $bookend "rollsBack" (or $bookend.crds.rollsBack (not (empty $bookend.plan.certificates))) -}}
      {{- include "bookend.internal.rbac" (dict "bookend" $bookend "mode" "prepare") -}}
      {{- include "bookend.internal.crdConfigMaps" $bookend -}}
      {{- include "bookend.internal.job" (dict "bookend" $bookend "mode" "prepare" "name" $names.prepare "hook" "pre-install,pre-upgrade") -}}
      {{- /* A Job cannot tell a rollback from an upgrade, so this is a second one. */ -}}
      {{- if $bookend.rollsBack -}}
        {{- include "bookend.internal.job" (dict "bookend" $bookend "mode" "prepare" "name" $names.rollback "hook" "pre-rollback") -}}
      {{- end -}}
    {{- end -}}

    {{- if $installs -}}
      {{- include "bookend.internal.rbac" (dict "bookend" $bookend "mode" "install") -}}
    {{- end -}}
    {{- if $values.install.enabled -}}
      {{- include "bookend.internal.job" (dict "bookend" $bookend "mode" "install" "name" $names.install "hook" "post-install,post-upgrade,post-rollback") -}}
    {{- end -}}
    {{- if $bookend.tracksInstall -}}
      {{- include "bookend.internal.unfinishedConfigMap" $bookend -}}
    {{- end -}}
    {{- if $values.install.alongside -}}
      {{- include "bookend.internal.job" (dict "bookend" $bookend "mode" "install" "name" $names.alongside) -}}
    {{- end -}}

    {{- if $values.teardown.enabled -}}
      {{- include "bookend.internal.rbac" (dict "bookend" $bookend "mode" "teardown") -}}
      {{- include "bookend.internal.job" (dict "bookend" $bookend "mode" "teardown" "name" $names.teardown "hook" "pre-delete") -}}
      {{- if $installs -}}
        {{- include "bookend.internal.witnessConfigMap" $bookend -}}
      {{- end -}}
    {{- end -}}

    {{- if and $values.sidecar.enabled $values.sidecar.serviceAccountName -}}
      {{- include "bookend.internal.rbac" (dict "bookend" $bookend "mode" "sidecar") -}}
    {{- end -}}
  {{- else if and .Release.IsUpgrade ($values.crds | default dict).files -}}
    {{- include "bookend.internal.refuseUnkeptCrds" $bookend -}}
  {{- end -}}
{{- end -}}

{{/* One item for the `initContainers` of the operator's pod. */}}
{{- define "bookend.sidecar" -}}
  {{- $bookend := dict "root" . -}}
  {{- include "bookend.internal.load" $bookend -}}
  {{- $values := $bookend.values -}}
  {{- if and $values.enabled $values.sidecar.enabled -}}
    {{- if and $values.rbac.create (not $values.sidecar.serviceAccountName) -}}
      {{- fail (printf "%ssidecar.serviceAccountName: name the ServiceAccount of the pod that includes bookend.sidecar, so that it gets the sidecar's RBAC" $bookend.prefix) -}}
    {{- end -}}
    {{- if include "bookend.internal.keepsAccess" $bookend -}}
      {{- include "bookend.internal.needs" (dict "bookend" $bookend "mode" "sidecar" "grants" dict) -}}
    {{- end -}}
    {{- include "bookend.internal.sidecarContainer" $bookend -}}
  {{- end -}}
{{- end -}}
