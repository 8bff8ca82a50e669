apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-driver-node
  namespace: {{ .Release.Namespace }}
