{{/* Sets `names`, `accounts` and `installJobs`. */}}
{{- define "bookend.internal.loadNames" -}}
  {{- $names := dict -}}
  {{- range $job := list "prepare" "rollback" "install" "teardown" -}}
    {{- $_ := set $names $job (include "bookend.internal.name" (dict "bookend" $ "suffix" $job)) -}}
  {{- end -}}
  {{- $_ := set . "names" $names -}}

  {{- $accounts := pick $names "prepare" "install" "teardown" -}}
  {{- $modes := keys $accounts | sortAlpha -}}
  {{- if .values.sidecar.enabled -}}
    {{- $modes = append $modes "sidecar" -}}
  {{- end -}}
  {{- range $mode := $modes -}}
    {{- with (get $.values $mode | default dict).serviceAccountName -}}
      {{- $_ := set $accounts $mode (tpl . $.root | trim) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set . "accounts" $accounts -}}

  {{- /* The hook's name is always there: an earlier revision may have run it. */ -}}
  {{- $installJobs := list $names.install -}}
  {{- if .values.install.alongside -}}
    {{- /* A Job cannot be changed, so the one that is no hook is named after its content. */ -}}
    {{- $hash := include "bookend.internal.job" (dict "bookend" . "mode" "install" "name" "") | sha256sum | trunc 8 -}}
    {{- $_ := set $names "alongside" (include "bookend.internal.name" (dict "bookend" . "suffix" (printf "install-%s" $hash))) -}}
    {{- $installJobs = append $installJobs $names.alongside -}}
  {{- end -}}
  {{- $_ := set . "installJobs" $installJobs -}}
{{- end -}}

{{/* (bookend, suffix): NAME-bookend-SUFFIX. A Job's name becomes a label value, hence the 63. */}}
{{- define "bookend.internal.name" -}}
  {{- $suffix := printf "-bookend-%s" .suffix -}}
  {{- include "bookend.internal.dnsLabel" (dict "text" .bookend.name "length" (sub 63 (len $suffix))) -}}{{ $suffix }}
{{- end -}}

{{/* (text, length): a DNS label of at most that length. Different texts give different labels. */}}
{{- define "bookend.internal.dnsLabel" -}}
  {{- $label := regexReplaceAll "[^a-z0-9]" (lower .text) "-" | trimAll "-" -}}
  {{- if and (eq $label .text) (le (len .text) .length) -}}
    {{- .text -}}
  {{- else -}}
    {{- printf "%s-%s" (trunc (int (sub .length 9)) $label | trimAll "-") (sha256sum .text | trunc 8) -}}
  {{- end -}}
{{- end -}}
