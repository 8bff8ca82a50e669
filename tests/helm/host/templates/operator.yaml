{{- if .Values.operator.enabled }}
{{- $name := printf "%s-%s" .Release.Name .Chart.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}{{ .Values.operator.suffix }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}{{ .Values.operator.suffix }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}{{ .Values.operator.suffix }}}
    spec:
      serviceAccountName: {{ $name }}
      initContainers:
        {{- include "bookend.sidecar" . | nindent 8 }}
      containers:
        - name: operator
          image: localhost/busybox:lab
          command: [/bin/sh, -c, "trap exit TERM; /bin/sleep 2147483647 & wait"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          {{- with .Values.operator.needs }}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: {{ . }}}}]
          {{- end }}
{{- end }}
