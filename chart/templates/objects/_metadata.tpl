{{/* Labels and annotations. Where two sources have the same key, the first that `merge` is given wins. */}}

{{/* (bookend, component, role?, release?) */}}
{{- define "bookend.internal.labels" -}}
  {{- $fixed := dict
        "bookend.dev/plan" .bookend.name
        "bookend.dev/plan-namespace" .bookend.namespace -}}
  {{- with .role -}}
    {{- $_ := set $fixed "bookend.dev/role" . -}}
  {{- end -}}
  {{- with .release -}}
    {{- $_ := set $fixed "bookend.dev/release" . -}}
  {{- end -}}
  {{- $standard := dict
        "app.kubernetes.io/name" "bookend"
        "app.kubernetes.io/component" .component
        "app.kubernetes.io/instance" .bookend.root.Release.Name
        "app.kubernetes.io/managed-by" .bookend.root.Release.Service -}}
  {{- merge $fixed (.bookend.values.commonLabels | default dict) $standard | toYaml -}}
{{- end -}}

{{/* (bookend, own?: as YAML, extra?: a map from the values). It is empty if there are none. */}}
{{- define "bookend.internal.annotations" -}}
  {{- $own := .own | default "{}" | fromYaml -}}
  {{- with merge $own (.extra | default dict) (.bookend.values.commonAnnotations | default dict) -}}
    {{- toYaml . -}}
  {{- end -}}
{{- end -}}

{{/*
(bookend, component). A Job's pod has no label of the host or the release, which a Service might select.
It stays out of meshes: a proxy may start after bookend and never exit, and its injector may be gone.
*/}}
{{- define "bookend.internal.podLabels" -}}
  {{- $fixed := dict
        "bookend.dev/plan" .bookend.name
        "bookend.dev/plan-namespace" .bookend.namespace -}}
  {{- $standard := dict
        "app.kubernetes.io/name" "bookend"
        "app.kubernetes.io/component" .component
        "sidecar.istio.io/inject" "false"
        "kuma.io/sidecar-injection" "disabled" -}}
  {{- merge $fixed (.bookend.values.podLabels | default dict) $standard | toYaml -}}
{{- end -}}

{{- define "bookend.internal.podAnnotations" -}}
  {{- $standard := dict
        "linkerd.io/inject" "disabled"
        "consul.hashicorp.com/connect-inject" "false" -}}
  {{- merge (dict) (.values.podAnnotations | default dict) $standard | toYaml -}}
{{- end -}}
