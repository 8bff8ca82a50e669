{{/*
Fills in `$bookend`, the context that the other templates share. It comes with `root`, and gets:

  root          the host's context, read only
  values        this chart's values
  prefix        what comes before a key of ours in the user's values, for messages

and, if the chart is enabled:

  data          the rights, the verbs and the rules, from the binary
  kinds         the built-in kinds
  grantsChecks  whether to grant the reads that only a safety check needs
  plan          the plan, parsed, with version, name and namespace
  text          the plan as the binary gets it
  name          the plan's name
  namespace     the plan's namespace

`loadHooks` below, `loadCrds` and `needKeptAccess` add to it, and `bookend.hooks` adds `rollsBack`:
whether prepare runs before a rollback too.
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
    {{- include "bookend.internal.inherit" . -}}
    {{- $_ := set . "data" (include "bookend.internal.data" . | fromJson) -}}
    {{- $_ := set . "kinds" (include "bookend.internal.kinds" . | fromJson) -}}
    {{- $_ := set . "grantsChecks" (ne (toString .values.rbac.safetyChecks) "false") -}}
    {{- include "bookend.internal.loadPlan" . -}}
    {{- include "bookend.internal.dropHooksWithoutRights" . -}}
  {{- end -}}
{{- end -}}

{{/*
Adds what `bookend.hooks` needs and the sidecar's container does not:

  isArgoCd       whether this is rendered as Argo CD does it
  printsLogs     whether to ask Helm to print a hook's log
  defaultCrds    the names of the defaults that are CRDs
  prepares       whether there is a prepare hook
  tracksInstall  whether there are the hooks that show an install to have finished
  weights        of the prepare and teardown Jobs
  accounts       the name of each mode's ServiceAccount
  names          of the Jobs: prepare, rollback, install, teardown, and alongside if there is one
  installJobs    the names of the install Jobs. Helm leaves a failed hook, so teardown deletes them.
*/}}
{{- define "bookend.internal.loadHooks" -}}
  {{- $values := .values -}}

  {{- /* It renders with no cluster, where Helm still lists a group that none serves, and passes the cluster's kinds. */ -}}
  {{- $served := .root.Capabilities.APIVersions -}}
  {{- $hasKinds := or ($served.Has "v1/ConfigMap") ($served.Has "argoproj.io/v1alpha1/Application") -}}
  {{- $_ := set . "isArgoCd" (and ($served.Has "extensions/v1beta1") $hasKinds) -}}

  {{- /* Printing crashes programs that embed Helm, and only the command has a commit. */ -}}
  {{- $printLogs := toString $values.jobs.printLogs -}}
  {{- $_ := set . "printsLogs" (or (eq $printLogs "true") (and (ne $printLogs "false") .root.Capabilities.HelmVersion.GitCommit)) -}}

  {{- $defaultCrds := list -}}
  {{- range .plan.defaults -}}
    {{- if and (eq .object.kind "CustomResourceDefinition") (hasPrefix "apiextensions.k8s.io/" .object.apiVersion) -}}
      {{- $defaultCrds = append $defaultCrds .object.metadata.name -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set . "defaultCrds" $defaultCrds -}}

  {{- $prepare := .plan.prepare | default dict -}}
  {{- $crds := $values.crds | default dict -}}
  {{- $_ := set . "prepares" (or $prepare.refuseIf $prepare.refuseUnless $prepare.stages $crds.files $crds.path $crds.dropFields $defaultCrds .plan.certificates) -}}
  {{- $_ := set . "tracksInstall" (and $values.install.enabled $values.teardown.enabled) -}}

  {{- /* A weight that is given as an annotation wins. */ -}}
  {{- $annotations := merge (dict) ($values.jobs.annotations | default dict) ($values.commonAnnotations | default dict) -}}
  {{- $weight := ternary 1 $values.teardown.weight (kindIs "invalid" $values.teardown.weight) -}}
  {{- $_ := set . "weights" (dict
        "prepare" (int ($values.prepare | default dict).weight)
        "teardown" (get $annotations "helm.sh/hook-weight" | default (int $weight) | toString)) -}}

  {{- include "bookend.internal.loadNames" . -}}
{{- end -}}
