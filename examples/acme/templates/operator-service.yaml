apiVersion: v1
kind: Service
metadata:
  name: {{ include "acme.name" . }}
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    {{- include "acme.labels" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: 8443}
