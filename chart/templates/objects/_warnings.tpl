{{/*
One policy for the defaults with `warnOnDelete`. It cannot block: its only action is Warn, and an
error in it is ignored.
*/}}
{{- define "bookend.internal.warningPolicy" -}}
{{- $warnings := include "bookend.internal.warnings" . | fromJson -}}
{{- if $warnings.validations -}}
{{- $labels := include "bookend.internal.labels" (dict "bookend" . "component" "warning") -}}
{{- $annotations := include "bookend.internal.annotations" (dict "bookend" .) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .name }}.{{ .namespace }}.bookend.dev
  labels: {{- $labels | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      {{- range $warnings.resources }}
      - operations: [DELETE]
        apiGroups: [{{ toJson .group }}]
        apiVersions: ["*"]
        resources: [{{ toJson .plural }}]
      {{- end }}
  matchConditions:
    - name: not-the-teardown
      expression: 'request.userInfo.username != "system:serviceaccount:{{ .namespace }}:{{ .accounts.teardown }}"'
  validations:
    {{- range $warnings.validations }}
    - expression: {{ toJson .expression }}
      message: {{ toJson .message }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}.{{ .namespace }}.bookend.dev
  labels: {{- $labels | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- . | nindent 4 }}
  {{- end }}
spec:
  policyName: {{ .name }}.{{ .namespace }}.bookend.dev
  validationActions: [Warn]
{{ end -}}
{{- end -}}
