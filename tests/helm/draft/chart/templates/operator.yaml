apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fullname" . }}
  labels: {app.kubernetes.io/name: {{ .Chart.Name }}}
spec:
  replicas: 0
  selector:
    matchLabels: {app: {{ include "fullname" . }}}
  template:
    metadata:
      labels: {app: {{ include "fullname" . }}}
    spec:
      serviceAccountName: {{ include "fullname" . }}
      containers: [{name: manager, image: none, command: [/manager]}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fullname" . }}-webhook
spec:
  selector: {app: {{ include "fullname" . }}}
  ports: [{port: 443}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fullname" . }}-hook
  annotations: {helm.sh/hook: pre-install}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fullname" . }}-view
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {example.com/part-of: {{ include "fullname" . }}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "fullname" . }}
  labels: {example.com/part-of: {{ include "fullname" . }}}
rules:
  - {apiGroups: [net.example.com], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [""], resources: [nodes, services], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [secrets, persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [create]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses], verbs: [create]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "fullname" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "fullname" . }}}
subjects: [{kind: ServiceAccount, name: {{ include "fullname" . }}, namespace: {{ .Release.Namespace }}}]
{{- if .Files.Get "crds/crds.yaml" }}
---
apiVersion: net.example.com/v1
kind: Widget
metadata:
  name: default
  labels: {example.com/checked-by: {{ include "fullname" . }}}
{{- end }}
