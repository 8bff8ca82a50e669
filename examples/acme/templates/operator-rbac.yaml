# Only what the operator itself needs. bookend derives the sidecar's rights from the plan.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "acme.name" . }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "acme.clusterName" . }}
rules:
  - apiGroups: [{{ .Values.group }}]
    resources: [networks]
    verbs: [list, watch, update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ include "acme.clusterName" . }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "acme.name" . }}
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [{{ .Values.group }}]
    resources: [operatorconfigs]
    verbs: [list, watch, create]
  - apiGroups: [{{ .Values.group }}]
    resources: [operatorconfigs/status]
    verbs: [update]
  - apiGroups: [{{ .Values.group }}]
    resources: [policies]
    verbs: [list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "acme.clusterName" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "acme.clusterName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "acme.name" . }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "acme.name" . }}
  namespace: {{ .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "acme.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "acme.name" . }}
    namespace: {{ .Release.Namespace }}
