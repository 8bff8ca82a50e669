apiVersion: v1
kind: Service
metadata:
  name: {{ include "acme.name" . }}
  namespace: {{ .Release.Namespace }}
spec:
  # An operator that needs its default to be ready has to admit it first.
  publishNotReadyAddresses: {{ .Values.needsDefault }}
  selector:
    {{- include "acme.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: 8443}
