{{/*
One policy for the defaults with `warnOnDelete`. It cannot block: its only action is Warn, and an
error in it is ignored. It tests the old object's name, since a delete-collection request has none.
*/}}
{{- define "bookend.internal.warnings" -}}
  {{- $b := . -}}
  {{- $rules := list -}}
  {{- $validations := list -}}
  {{- range $default := .plan.defaults -}}
    {{- if and .warnOnDelete (not .retired) -}}
      {{- $target := dict -}}
      {{- include "bookend.internal.objectTarget" (list $b $target $default) -}}
      {{- $resource := splitn "." 2 $target.resource -}}
      {{- $group := $resource._1 | default "" -}}
      {{- $rules = append $rules (dict "operations" (list "DELETE") "apiGroups" (list $group) "apiVersions" (list "*") "resources" (list $resource._0)) -}}
      {{- $test := printf "request.resource.group != %q || request.resource.resource != %q || oldObject.metadata.name != %q" $group $resource._0 .object.metadata.name -}}
      {{- if not $target.cluster -}}
        {{- $test = printf "%s || oldObject.metadata.namespace != %q" $test (first $target.namespaces) -}}
      {{- end -}}
      {{- $next := ternary "It will be created again." "The next upgrade creates it again." (.restore | default false) -}}
      {{- $message := printf "%s %s is a default of the release %s, which may not work without it. %s" .object.kind .object.metadata.name $b.root.Release.Name $next -}}
      {{- $validations = append $validations (dict "expression" $test "message" $message) -}}
    {{- end -}}
  {{- end -}}
  {{- if $rules -}}
    {{- $name := printf "%s.%s.bookend.dev" .name .namespace -}}
    {{- $metadata := include "bookend.internal.metadata" (list . (dict "name" $name "component" "warning")) -}}
    {{- $teardown := printf "system:serviceaccount:%s:%s" .namespace (include "bookend.internal.serviceAccountName" (list . "teardown")) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules: {{- uniq $rules | toYaml | nindent 6 }}
  matchConditions:
    - name: not-the-teardown
      expression: {{ printf "request.userInfo.username != %q" $teardown | toJson }}
  validations: {{- toYaml $validations | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ $name }}
  validationActions: [Warn]
{{ end -}}
{{- end -}}
