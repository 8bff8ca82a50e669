{{/*
Every Job of the chart.

  bookend
  mode   prepare, install or teardown
  name
  hook   the Helm events that run it. Without any it is an ordinary Job.
*/}}
{{- define "bookend.internal.job" -}}
{{- $bookend := .bookend -}}
{{- $values := $bookend.values -}}
{{- $crds := and (eq .mode "prepare") $bookend.crds | default dict }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- with include "bookend.internal.annotations" (dict "bookend" $bookend "own" (include "bookend.internal.jobHook" .) "extra" $values.jobs.annotations) }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
  labels: {{- include "bookend.internal.labels" (dict "bookend" $bookend "component" .mode) | nindent 4 }}
  name: {{ toYaml .name }}
  namespace: {{ toYaml $bookend.namespace }}
  {{- /* Without this, a delete that names no propagation policy, as OpenTofu's, leaves a Job's pods. */}}
  finalizers: [foregroundDeletion]
spec:
  {{- /* A teardown by hand suspends the Job anew, and applying this again resumes it. */}}
  {{- if eq .mode "install" }}
  suspend: false
  {{- end }}
  activeDeadlineSeconds: {{ include "bookend.internal.deadlineSeconds" (dict "bookend" $bookend "mode" .mode) }}
  {{- /* A GitOps tool would create an ordinary Job again each time it expired. */}}
  {{- if and .hook $values.jobs.ttlSecondsAfterFinished }}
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
  template:
    metadata:
      labels: {{- include "bookend.internal.podLabels" (dict "bookend" $bookend "component" .mode) | nindent 8 }}
      annotations: {{- include "bookend.internal.podAnnotations" $bookend | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ get $bookend.accounts .mode | toJson }}
      automountServiceAccountToken: true
      {{- /* A variable for each Service of a large namespace can keep a container from starting. */}}
      enableServiceLinks: false
      {{- with include "bookend.internal.imagePullSecrets" $bookend | fromJsonArray }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $values.tolerations }}
      tolerations: {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- with $values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $values.priorityClassName }}
      priorityClassName: {{ toYaml . }}
      {{- end }}
      {{- if $values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      containers:
        - name: bookend
          image: {{ $crds.image | default (include "bookend.internal.image" $bookend) | toJson }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: [{{ .mode }}
            {{- range (get $values .mode | default dict).skip }}, {{ printf "--skip=%s" . | toJson }}{{ end }}
            {{- range $crds.flags }}, {{ . }}{{ end }}]
          env:
            - name: BOOKEND_PLAN
              value: {{ include "bookend.internal.literal" $bookend.text }}
            - name: BOOKEND_RELEASE
              value: {{ toJson $bookend.root.Release.Name }}
            - name: BOOKEND_TERMINATION_LOG
              value: /dev/termination-log
            - name: BOOKEND_JOB
              value: {{ toYaml .name }}
            {{- if eq .mode "teardown" }}
            - name: BOOKEND_INSTALL_JOBS
              value: {{ join "," $bookend.installJobs | toYaml }}
            {{- if include "bookend.internal.keepsAccess" $bookend }}
            - name: BOOKEND_KEEPS_ACCESS
              value: "true"
            {{- end }}
            - name: BOOKEND_AFTER_PREPARE
              value: {{ toYaml $bookend.names.install }}
            {{- end }}
            - name: BOOKEND_REVISION
              value: "{{ $bookend.root.Release.Revision }}"
            {{- if $values.rbac.create }}
            - name: BOOKEND_HOOK_ACCOUNTS
              value: {{ list $bookend.accounts.prepare $bookend.accounts.install $bookend.accounts.teardown | uniq | join "," | toYaml }}
            {{- end }}
            {{- if and $bookend.plan.certificates (include "bookend.internal.hasSidecar" $bookend) }}
            - name: BOOKEND_HAS_SIDECAR
              value: "true"
            {{- end }}
            {{- if eq (toString .hook) "pre-rollback" }}
            - name: BOOKEND_ROLLBACK
              value: "true"
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with include "bookend.internal.resources" (dict "bookend" $bookend "mode" .mode) | fromJson }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $values.securityContext }}
          securityContext: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $crds.configMaps }}
          volumeMounts: [{name: crds, mountPath: /bookend-crds, readOnly: true}]
      volumes:
        - name: crds
          projected:
            sources:
              {{- range . }}
              - configMap: {name: {{ toJson .name }}}
              {{- end }}
      {{- end }}
{{ end -}}
