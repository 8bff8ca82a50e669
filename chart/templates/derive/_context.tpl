{{/*
A template can return only text, so these fill in a dict that the caller passes. `$b` is:

  root        the host's context, read only
  values      this chart's values
  data        the rights, the verbs and the rules, from the binary
  kinds       the built-in kinds
  grantsChecks  whether to grant the reads that only a safety check needs
  prefix      what comes before a key of ours in the user's values, for messages
  plan        the plan, parsed, with version, name and namespace
  text        the plan as the binary gets it
  name        the plan's name
  namespace   the plan's namespace
  defaultCrds the names of the defaults that are CRDs
  prepares    whether there is a prepare hook
  tracks      whether there are the hooks that show an install to have finished
  isArgoCds   whether this is rendered as Argo CD does it
*/}}
{{- define "bookend.internal.load" -}}
  {{- if hasKey .root.Values "bookend" -}}
    {{- $_ := set . "prefix" "bookend." -}}
    {{- $_ := set . "values" .root.Values.bookend -}}
  {{- else if and .root.Chart.IsRoot (eq .root.Chart.Name "bookend") -}}
    {{- $_ := set . "prefix" "" -}}
    {{- $_ := set . "values" .root.Values -}}
  {{- else -}}
    {{- fail "bookend: there are no values under this key; list the chart as a dependency with no alias, and pass its templates the root context" -}}
  {{- end -}}
  {{- if .values.enabled -}}
    {{- include "bookend.internal.refuseOldCluster" . -}}
    {{- $_ := set . "data" (include "bookend.internal.data" . | fromJson) -}}
    {{- $_ := set . "kinds" (include "bookend.internal.kinds" . | fromJson) -}}
    {{- $_ := set . "grantsChecks" (ne (toString .values.rbac.safetyChecks) "false") -}}
    {{- $_ := set . "tracks" (and .values.install.enabled .values.teardown.enabled) -}}
    {{- /* It renders with no cluster, where Helm still lists a group that none serves, and passes the cluster's kinds. */ -}}
    {{- $served := .root.Capabilities.APIVersions -}}
    {{- $_ := set . "isArgoCds" (and ($served.Has "extensions/v1beta1") (or ($served.Has "v1/ConfigMap") ($served.Has "argoproj.io/v1alpha1/Application"))) -}}
    {{- include "bookend.internal.loadPlan" . -}}
    {{- $prepare := .plan.prepare | default dict -}}
    {{- $crds := .values.crds | default dict -}}
    {{- $_ := set . "defaultCrds" list -}}
    {{- range .plan.defaults -}}
      {{- if and (eq .object.kind "CustomResourceDefinition") (hasPrefix "apiextensions.k8s.io/" .object.apiVersion) -}}
        {{- $_ := set $ "defaultCrds" (append $.defaultCrds .object.metadata.name) -}}
      {{- end -}}
    {{- end -}}
    {{- $_ := set . "prepares" (not (empty (or $prepare.refuseIf $prepare.refuseUnless $prepare.stages $crds.files $crds.path $crds.dropFields .defaultCrds))) -}}
  {{- end -}}
{{- end -}}

{{/* (text, length): a DNS label of at most that length. Different texts give different labels. */}}
{{- define "bookend.internal.label" -}}
  {{- $text := index . 0 -}}
  {{- $length := index . 1 -}}
  {{- $label := regexReplaceAll "[^a-z0-9]" (lower $text) "-" | trimAll "-" -}}
  {{- if and (eq $label $text) (le (len $text) $length) -}}
    {{- $text -}}
  {{- else -}}
    {{- printf "%s-%s" (trunc (int (sub $length 9)) $label | trimAll "-") (sha256sum $text | trunc 8) -}}
  {{- end -}}
{{- end -}}

{{/* ($b, suffix): NAME-bookend-SUFFIX. A Job's name becomes a label value, hence the 63. */}}
{{- define "bookend.internal.name" -}}
  {{- $suffix := printf "-bookend-%s" (index . 1) -}}
  {{- include "bookend.internal.label" (list (index . 0).name (int (sub 63 (len $suffix)))) -}}{{ $suffix }}
{{- end -}}

{{/* ($b, mode): the name of the ServiceAccount that the mode runs as. */}}
{{- define "bookend.internal.serviceAccountName" -}}
  {{- $b := index . 0 -}}
  {{- with (get $b.values (index . 1) | default dict).serviceAccountName -}}
    {{- tpl . $b.root | trim -}}
  {{- else -}}
    {{- include "bookend.internal.name" . -}}
  {{- end -}}
{{- end -}}

{{/* ($b, {name, namespace?, component, labels?, annotations?}): an object's `metadata`. */}}
{{- define "bookend.internal.metadata" -}}
  {{- $b := index . 0 -}}
  {{- $object := index . 1 -}}
  {{- $identity := dict "bookend.dev/plan" $b.name "bookend.dev/plan-namespace" $b.namespace -}}
  {{- $standard := dict
        "app.kubernetes.io/name" "bookend"
        "app.kubernetes.io/component" $object.component
        "app.kubernetes.io/instance" $b.root.Release.Name
        "app.kubernetes.io/managed-by" $b.root.Release.Service -}}
  {{- $metadata := pick $object "name" "namespace" -}}
  {{- $_ := set $metadata "labels" (merge $identity ($object.labels | default dict) ($b.values.commonLabels | default dict) $standard) -}}
  {{- with merge (dict) ($object.annotations | default dict) ($b.values.commonAnnotations | default dict) -}}
    {{- $_ := set $metadata "annotations" . -}}
  {{- end -}}
metadata: {{- toYaml $metadata | nindent 2 }}
{{- end -}}
