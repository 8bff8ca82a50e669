{{/* Takes `$needs`, and adds what the mode needs for the plan's certificates. */}}
{{- define "bookend.internal.needCertificates" -}}
  {{- range .bookend.plan.certificates -}}
    {{- $secret := dict "resource" "secrets" "names" (list .secret) -}}
    {{- if eq $.mode "teardown" -}}
      {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" $.rights.removed "selector" $secret) -}}
    {{- else -}}
      {{- $followed := ternary $.rights.followed list (eq $.mode "sidecar") -}}
      {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" (concat $.rights.issued $followed) "selector" $secret) -}}
      {{- range .inject -}}
        {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" (concat $.rights.edited $followed) "selector" .) -}}
      {{- end -}}
      {{- if ne $.mode "prepare" -}}
        {{- range .restart -}}
          {{- include "bookend.internal.needSelected" (dict "needs" $ "rights" $.rights.edited "selector" .) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/* Whether the values say that a pod runs the sidecar. */}}
{{- define "bookend.internal.hasSidecar" -}}
  {{- if and .values.sidecar.enabled .values.sidecar.serviceAccountName -}}true{{- end -}}
{{- end -}}

{{/* The prepare hook runs before the release's webhooks exist, so something has to come after it. */}}
{{- define "bookend.internal.refuseUninjectedCertificates" -}}
  {{- $install := .values.install -}}
  {{- if and .plan.certificates (not (or $install.enabled $install.alongside (include "bookend.internal.hasSidecar" .))) -}}
    {{- fail (printf "%splan.certificates: nothing would inject the CA, so it needs install.enabled, install.alongside or the sidecar" .prefix) -}}
  {{- end -}}
{{- end -}}
