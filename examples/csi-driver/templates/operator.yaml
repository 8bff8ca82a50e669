apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Chart.Name }}-operator
  namespace: {{ .Release.Namespace }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Chart.Name }}-operator
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Chart.Name }}-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ .Chart.Name }}-operator}
    spec:
      serviceAccountName: {{ .Chart.Name }}-operator
      initContainers:
        {{- include "bookend.sidecar" . | nindent 8 }}
      containers:
        # Your operator goes here. This one only sleeps.
        - name: operator
          image: localhost/busybox:lab
          command: [/bin/sh, -c, "trap exit TERM; /bin/sleep 2147483647 & wait"]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
