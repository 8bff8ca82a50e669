# Takes the place of the host chart's operator. It only sleeps, so whatever changes, the sidecar did it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: op
---
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: op
spec:
  {{- if eq .Values.kind "StatefulSet" }}
  serviceName: op
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: op}
  template:
    metadata:
      labels: {app.kubernetes.io/name: op}
    spec:
      serviceAccountName: op
      terminationGracePeriodSeconds: {{ .Values.grace | default 30 }}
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
