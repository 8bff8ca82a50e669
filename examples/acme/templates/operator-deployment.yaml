apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "acme.name" . }}
  namespace: {{ .Release.Namespace }}
spec:
  {{- if hasKey .Values "replicas" }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "acme.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "acme.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "acme.name" . }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      initContainers:
        {{- include "bookend.sidecar" . | nindent 8 }}
      containers:
        - name: operator
          image: {{ .Values.image }}
          env:
            - {name: GROUP, value: {{ quote .Values.group }}}
            - {name: NAMESPACE, value: {{ quote .Release.Namespace }}}
            - {name: SERVICE, value: {{ include "acme.name" . | quote }}}
            - {name: WEBHOOK_CONFIGURATION, value: {{ include "acme.clusterName" . | quote }}}
            - {name: WEBHOOK_WARM_UP_SECONDS, value: {{ quote .Values.webhook.warmUpSeconds }}}
            - {name: NEEDS_DEFAULT, value: {{ quote .Values.needsDefault }}}
            {{- if include "acme.makesCertificate" . }}
            - {name: CA_BUNDLE, valueFrom: {secretKeyRef: {name: {{ include "acme.secret" . }}, key: caBundle}}}
            {{- end }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
          readinessProbe:
            tcpSocket: {port: 8081}
            periodSeconds: 1
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tls, secret: {secretName: {{ include "acme.secret" . }}}}
