{{/*
The two public templates. Both take the host chart's root context and leave it unchanged.
Everything named `bookend.internal.*` may change in any release.
*/}}

{{/* The plan's ConfigMap, the Jobs, their RBAC and the sidecar's, and the delete warnings. */}}
{{- define "bookend.hooks" -}}
  {{- $b := dict "root" . -}}
  {{- include "bookend.internal.load" $b -}}
  {{- if $b.values.enabled -}}
    {{- include "bookend.internal.planConfigMap" $b -}}
    {{- include "bookend.internal.warnings" $b -}}
    {{- if $b.prepares -}}
      {{- include "bookend.internal.prepare" $b -}}
    {{- end -}}
    {{- if or $b.values.install.enabled $b.values.install.alongside -}}
      {{- include "bookend.internal.rbac" (list $b "install") -}}
      {{- include "bookend.internal.installJobs" $b -}}
    {{- end -}}
    {{- if $b.values.teardown.enabled -}}
      {{- include "bookend.internal.rbac" (list $b "teardown") -}}
      {{- include "bookend.internal.teardownJob" $b -}}
    {{- end -}}
    {{- if and $b.values.sidecar.enabled $b.values.sidecar.serviceAccountName -}}
      {{- include "bookend.internal.rbac" (list $b "sidecar") -}}
    {{- end -}}
  {{- else if and .Release.IsUpgrade ($b.values.crds | default dict).files -}}
    {{- include "bookend.internal.refuseUnkeptCrds" $b -}}
  {{- end -}}
{{- end -}}

{{/*
One item for the `initContainers` of the operator's pod. It has no probe, since a sidecar that
fails one takes the operator out of service.
*/}}
{{- define "bookend.sidecar" -}}
  {{- $b := dict "root" . -}}
  {{- include "bookend.internal.load" $b -}}
  {{- $sidecar := $b.values.sidecar -}}
  {{- if and $b.values.enabled $sidecar.enabled -}}
    {{- if and $b.values.rbac.create (not $sidecar.serviceAccountName) -}}
      {{- fail (printf "%ssidecar.serviceAccountName: name the ServiceAccount of the pod that includes bookend.sidecar, so that it gets the sidecar's RBAC" $b.prefix) -}}
    {{- end -}}
    {{- $env := list (dict "name" "BOOKEND_POD" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) -}}
    {{- if include "bookend.internal.keepsAccess" $b -}}
      {{- include "bookend.internal.needs" (list $b "sidecar" dict) -}}
      {{- $env = append $env (dict "name" "BOOKEND_KEEP_ACCESS" "value" (toJson $b.access)) -}}
    {{- end -}}
    {{- with $sidecar.metricsPort -}}
      {{- $env = append $env (dict "name" "BOOKEND_METRICS_ADDR" "value" (printf ":%d" (int .))) -}}
    {{- end -}}
- {{ include "bookend.internal.container" (list $b "sidecar" $env) | indent 2 | trim }}
  restartPolicy: Always
  {{- with $sidecar.metricsPort }}
  ports:
    - {name: bookend-metrics, containerPort: {{ int . }}}
  {{- end }}
  {{- with $sidecar.volumeMounts }}
  volumeMounts: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end -}}
{{- end -}}
