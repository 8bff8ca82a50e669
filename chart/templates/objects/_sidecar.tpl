{{/* It has no probe, since a sidecar that fails one takes the operator out of service. */}}
{{- define "bookend.internal.sidecarContainer" -}}
- name: bookend
  image: {{ include "bookend.internal.image" . | toJson }}
  imagePullPolicy: {{ .values.image.pullPolicy }}
  args: [sidecar]
  restartPolicy: Always
  env:
    - name: BOOKEND_PLAN
      value: {{ include "bookend.internal.literal" .text }}
    - name: BOOKEND_RELEASE
      value: {{ toJson .root.Release.Name }}
    - name: BOOKEND_TERMINATION_LOG
      value: /dev/termination-log
    - name: BOOKEND_POD
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    {{- with .keptAccess }}
    - name: BOOKEND_KEEP_ACCESS
      value: {{ toJson . | toJson }}
    {{- end }}
    {{- with .values.sidecar.metricsPort }}
    - name: BOOKEND_METRICS_ADDR
      value: ":{{ int . }}"
    {{- end }}
    {{- with .values.env }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  {{- with include "bookend.internal.resources" (dict "bookend" . "mode" "sidecar") | fromJson }}
  resources: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .values.securityContext }}
  securityContext: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .values.sidecar.metricsPort }}
  ports:
    - {name: bookend-metrics, containerPort: {{ int . }}}
  {{- end }}
  {{- with .values.sidecar.volumeMounts }}
  volumeMounts: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
