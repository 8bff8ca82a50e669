{{- if include "acme.makesCertificate" . }}
{{- $name := include "acme.secret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
type: kubernetes.io/tls
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $host := printf "%s.%s.svc" (include "acme.name" .) .Release.Namespace }}
  {{- $certificate := genSelfSignedCertWithKey "acme" nil (list $host) 3650 (genPrivateKey "ecdsa") }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  caBundle: {{ b64enc $certificate.Cert | b64enc }}
  {{- end }}
{{- end }}
