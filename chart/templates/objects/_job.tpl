{{- define "bookend.internal.installJobs" -}}
  {{- if .values.install.enabled -}}
    {{- $name := include "bookend.internal.name" (list . "install") -}}
    {{- include "bookend.internal.job" (list . "install" $name "post-install,post-upgrade,post-rollback" list) -}}
  {{- end -}}
  {{- if .tracks -}}
    {{- include "bookend.internal.lastHook" . -}}
  {{- end -}}
  {{- if .values.install.alongside -}}
    {{- include "bookend.internal.job" (list . "install" (include "bookend.internal.alongsideName" .) "" list) -}}
  {{- end -}}
{{- end -}}

{{/* The install leaves a ConfigMap of this name, which Helm deletes only once every other hook has succeeded. */}}
{{- define "bookend.internal.lastHook" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "bookend.internal.metadata" (list . (dict
     "name" (printf "%s-bookend-unfinished" .name) "namespace" .namespace "component" "install"
     "labels" (dict "bookend.dev/role" "unfinished")
     "annotations" (dict "helm.sh/hook" "post-install,post-upgrade,post-rollback" "helm.sh/hook-weight" "1000000"
                         "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"))) }}
{{ end -}}

{{/* A Job cannot be changed, so the one that is no hook is named after its content. */}}
{{- define "bookend.internal.alongsideName" -}}
  {{- $hash := include "bookend.internal.job" (list . "install" "" "" list) | sha256sum | trunc 8 -}}
  {{- include "bookend.internal.name" (list . (printf "install-%s" $hash)) -}}
{{- end -}}

{{/* The install Jobs' names, with commas between. Helm leaves a failed hook, so teardown deletes them. */}}
{{- define "bookend.internal.installJobNames" -}}
  {{- /* The hook's is always there: an earlier revision may have run it. */ -}}
  {{- include "bookend.internal.name" (list . "install") -}}
  {{- if .values.install.alongside }},{{ include "bookend.internal.alongsideName" . }}{{ end -}}
{{- end -}}

{{- define "bookend.internal.teardownJob" -}}
  {{- $name := include "bookend.internal.name" (list . "teardown") -}}
  {{- $env := list (dict "name" "BOOKEND_INSTALL_JOBS" "value" (include "bookend.internal.installJobNames" .)) -}}
  {{- if include "bookend.internal.keepsAccess" . -}}
    {{- $env = append $env (dict "name" "BOOKEND_KEEPS_ACCESS" "value" "true") -}}
  {{- end -}}
  {{- $env = append $env (dict "name" "BOOKEND_AFTER_PREPARE" "value" (include "bookend.internal.name" (list . "install"))) -}}
  {{- include "bookend.internal.job" (list . "teardown" $name "pre-delete" $env) -}}
  {{- if or .values.install.enabled .values.install.alongside -}}
    {{- include "bookend.internal.witness" . -}}
  {{- end -}}
{{- end -}}

{{/* The teardown Job's weight. One that is given as an annotation wins. */}}
{{- define "bookend.internal.teardownWeight" -}}
  {{- $weight := ternary 1 .values.teardown.weight (kindIs "invalid" .values.teardown.weight) -}}
  {{- $annotations := merge (dict) (.values.jobs.annotations | default dict) (.values.commonAnnotations | default dict) -}}
  {{- get $annotations "helm.sh/hook-weight" | default (int $weight) -}}
{{- end -}}

{{/* The annotations of what has to be there before the teardown Job, as YAML. */}}
{{- define "bookend.internal.beforeTeardown" -}}
helm.sh/hook: pre-delete
helm.sh/hook-weight: {{ sub (include "bookend.internal.teardownWeight" . | atoi) 1 | min -1 | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{/*
The install leaves a ConfigMap of this name. Helm deletes that to create this hook, and a tool that
does not know hooks never does. So the teardown can recognise Helm whatever the program is called.
*/}}
{{- define "bookend.internal.witness" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "bookend.internal.metadata" (list . (dict
     "name" (printf "%s-bookend-witness" .name) "namespace" .namespace "component" "teardown"
     "labels" (dict "bookend.dev/role" "witness")
     "annotations" (include "bookend.internal.beforeTeardown" . | fromYaml))) }}
{{ end -}}

{{/* Whether to ask Helm to print a hook's log. That crashes programs that embed Helm, and only the command has a commit. */}}
{{- define "bookend.internal.printsLogs" -}}
  {{- $setting := toString .values.jobs.printLogs -}}
  {{- if or (eq $setting "true") (and (ne $setting "false") .root.Capabilities.HelmVersion.GitCommit) -}}true{{- end -}}
{{- end -}}

{{/* ($b, mode, name, Helm hooks or "", env) */}}
{{- define "bookend.internal.job" -}}
  {{- $b := index . 0 -}}
  {{- $mode := index . 1 -}}
  {{- $hooks := index . 3 -}}
  {{- $values := $b.values -}}
  {{- $env := concat (list (dict "name" "BOOKEND_JOB" "value" (index . 2))) (index . 4)
        (list (dict "name" "BOOKEND_REVISION" "value" (toString $b.root.Release.Revision))) -}}
  {{- if $values.rbac.create -}}
    {{- $accounts := list -}}
    {{- range list "prepare" "install" "teardown" -}}
      {{- $accounts = append $accounts (include "bookend.internal.serviceAccountName" (list $b .)) -}}
    {{- end -}}
    {{- $env = append $env (dict "name" "BOOKEND_HOOK_ACCOUNTS" "value" (uniq $accounts | join ",")) -}}
  {{- end -}}
  {{- if eq $hooks "pre-rollback" -}}
    {{- $env = append $env (dict "name" "BOOKEND_ROLLBACK" "value" "true") -}}
  {{- end -}}
  {{- $annotations := dict -}}
  {{- if $hooks -}}
    {{- $annotations = dict "helm.sh/hook" $hooks "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
    {{- if include "bookend.internal.printsLogs" $b -}}
      {{- $_ := set $annotations "helm.sh/hook-output-log-policy" "hook-failed,hook-succeeded" -}}
    {{- end -}}
  {{- end -}}
  {{- if eq $mode "prepare" -}}
    {{- $annotations = merge (dict "helm.sh/hook" $hooks) (include "bookend.internal.prepareHook" (list $b 0 false) | fromYaml) $annotations -}}
  {{- else if eq $mode "teardown" -}}
    {{- $_ := set $annotations "helm.sh/hook-weight" (include "bookend.internal.teardownWeight" $b) -}}
  {{- end -}}
  {{- $timeout := include "bookend.internal.seconds" ((get $b.plan $mode | default dict).timeout | default "4m") }}
---
apiVersion: batch/v1
kind: Job
{{ include "bookend.internal.metadata" (list $b (dict
     "name" (index . 2) "namespace" $b.namespace "component" $mode
     "annotations" (merge $annotations ($values.jobs.annotations | default dict)))) }}
  {{- /* Without this, a delete that names no propagation policy, as OpenTofu's, leaves a Job's pods. */}}
  finalizers: [foregroundDeletion]
spec:
  {{- /* A teardown by hand suspends the Job anew, and applying this again resumes it. */}}
  {{- if eq $mode "install" }}
  suspend: false
  {{- end }}
  {{- /* The last 15 s are for bookend to write its report after the timeout. */}}
  activeDeadlineSeconds: {{ add $values.jobs.startupSeconds $timeout 15 }}
  {{- /* A GitOps tool would create an ordinary Job again each time it expired. */}}
  {{- if and $hooks $values.jobs.ttlSecondsAfterFinished }}
  ttlSecondsAfterFinished: {{ int $values.jobs.ttlSecondsAfterFinished }}
  {{- end }}
  {{- /* bookend's own verdict is final. A pod that was evicted, deleted or killed is run again. */}}
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: bookend, operator: In, values: [143]}
      - action: FailJob
        onExitCodes: {containerName: bookend, operator: In, values: [1, 2, 3, 4]}
  template: {{- include "bookend.internal.pod" (list $b $mode $env) | nindent 4 }}
{{ end -}}

{{/* ($b, mode, env). It has no label of the host or the release, which a Service might select. */}}
{{- define "bookend.internal.pod" -}}
  {{- $b := index . 0 -}}
  {{- $mode := index . 1 -}}
  {{- $values := $b.values -}}
  {{- /* A mesh proxy may start after bookend and never exit, and its injector may be gone. */ -}}
  {{- $labels := merge
        (dict "bookend.dev/plan" $b.name "bookend.dev/plan-namespace" $b.namespace)
        ($values.podLabels | default dict)
        (dict "app.kubernetes.io/name" "bookend" "app.kubernetes.io/component" $mode
              "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled") -}}
  {{- $annotations := merge (dict)
        ($values.podAnnotations | default dict)
        (dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false") -}}
  {{- $secrets := list -}}
  {{- range concat (($values.global | default dict).imagePullSecrets | default list) ($values.imagePullSecrets | default list) -}}
    {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
  {{- end -}}
metadata:
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "bookend.internal.serviceAccountName" (list $b $mode) | toJson }}
  automountServiceAccountToken: true
  {{- /* A variable for each Service of a large namespace can keep a container from starting. */}}
  enableServiceLinks: false
  {{- with uniq $secrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $values.podSecurityContext }}
  securityContext: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" "hostNetwork" }}
  {{- with get $values $field }}
  {{- dict $field . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  containers:
    - {{ include "bookend.internal.container" (list $b $mode (index . 2)) | indent 6 | trim }}
  {{- with and (eq $mode "prepare") $b.crds.carriers }}
      volumeMounts: [{name: crds, mountPath: /bookend-crds, readOnly: true}]
  volumes:
    - name: crds
      projected:
        sources:
          {{- range . }}
          - configMap: {name: {{ toJson .name }}}
          {{- end }}
  {{- end }}
{{- end -}}

{{/* A Go duration in whole seconds. Adding it to the epoch is the one way to have Helm parse it. */}}
{{- define "bookend.internal.seconds" -}}
  {{- toDate "2006Z07" "1970Z" | mustDateModify . | unixEpoch -}}
{{- end -}}
