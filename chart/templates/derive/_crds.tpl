{{/*
The prepare hook. Nothing of the release exists before a first install, and before an upgrade it is
the old revision's. So the Job's RBAC and the ConfigMaps that carry the CRDs are hooks too.
*/}}
{{- define "bookend.internal.prepare" -}}
  {{- $b := . -}}
  {{- range $i, $stage := (.plan.prepare | default dict).stages -}}
    {{- if and (or .stop .disarm) (not $b.values.install.enabled) -}}
      {{- fail (printf "%splan.prepare.stages[%d]: only the install hook undoes this, so it needs install.enabled" $b.prefix $i) -}}
    {{- end -}}
  {{- end -}}
  {{- include "bookend.internal.loadCrds" . -}}
  {{- include "bookend.internal.rbac" (list . "prepare") -}}
  {{- range .crds.carriers }}
---
apiVersion: v1
kind: ConfigMap
{{ include "bookend.internal.metadata" (list $b (dict
     "name" .name "namespace" $b.namespace "component" "prepare"
     "annotations" (include "bookend.internal.prepareHook" (list $b -1 $b.crds.rollsBack) | fromYaml))) }}
data: {{ toJson .data }}
binaryData: {{ toJson .binaryData }}
{{ end -}}
  {{- include "bookend.internal.job" (list . "prepare" (include "bookend.internal.name" (list . "prepare")) "pre-install,pre-upgrade" list) -}}
  {{- /* A Job cannot tell a rollback from an upgrade, so this is a second one. */ -}}
  {{- if .crds.rollsBack -}}
    {{- include "bookend.internal.job" (list . "prepare" (include "bookend.internal.name" (list . "rollback")) "pre-rollback" list) -}}
  {{- end -}}
{{- end -}}

{{/*
($b, how far its weight is from the Job's, whether a rollback needs it): the annotations of one of
those hooks, as YAML. Each goes after a failure too, since nothing would ever remove what a refused first install left.
*/}}
{{- define "bookend.internal.prepareHook" -}}
helm.sh/hook: pre-install,pre-upgrade{{ if index . 2 }},pre-rollback{{ end }}
helm.sh/hook-weight: {{ add (((index . 0).values.prepare | default dict).weight | int) (index . 1) | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}

{{/* With no hook, nothing keeps Helm from deleting a CRD that has moved from the templates to `crds.files`. */}}
{{- define "bookend.internal.refuseUnkeptCrds" -}}
  {{- $b := set (pick . "root" "values" "prefix") "name" "unused" -}}
  {{- include "bookend.internal.loadCrds" $b -}}
  {{- range compact $b.crds.names -}}
    {{- $annotations := dig "metadata" "annotations" dict (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .) -}}
    {{- if and (eq (get $annotations "meta.helm.sh/release-name") $b.root.Release.Name) (ne (get $annotations "helm.sh/resource-policy") "keep") -}}
      {{- fail (printf "%senabled: Helm would delete the CRD %s and its objects, since it was a template and no hook is there to keep it; first run: kubectl annotate crd %s helm.sh/resource-policy=keep" $b.prefix . .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/*
Sets `crds` in $b:

  carriers    the ConfigMaps that hold the files, each with name, data and binaryData
  names       the CRDs to grant rights on, where "" is any
  args        the flags of `bookend prepare`, quoted
  dropped     the names of the CRDs that may lose a field
  rollsBack   whether there are CRDs to see to before a rollback
  image       an image to run in place of the usual one
*/}}
{{- define "bookend.internal.loadCrds" -}}
  {{- $b := . -}}
  {{- $values := .values.crds | default dict -}}
  {{- $crds := dict "carriers" list "names" list "args" list "dropped" list "rollsBack" false "image" $values.image -}}
  {{- $_ := set . "crds" $crds -}}
  {{- $files := dict -}}
  {{- range $glob := $values.files -}}
    {{- range $path, $_ := $b.root.Files.Glob $glob -}}
      {{- $_ := set $files $path ($b.root.Files.Get $path) -}}
    {{- else -}}
      {{- fail (printf "%scrds.files: %q matches no file of the chart %s; templates, and what .helmignore names, cannot be read" $b.prefix $glob $b.root.Chart.Name) -}}
    {{- end -}}
  {{- end -}}
  {{- range $i, $path := keys $files | sortAlpha -}}
    {{- include "bookend.internal.carry" (list $b (printf "%03d-%s" $i (regexReplaceAll "[^-._a-zA-Z0-9]" (base $path) "_")) (get $files $path) $path) -}}
  {{- end -}}
  {{- $args := ternary (list "--crds=/bookend-crds") list (not (empty $files)) -}}
  {{- with $values.path -}}
    {{- $args = append $args (printf "--crds=%s" .) -}}
    {{- $_ := set $crds "names" (list "") -}}
  {{- end -}}
  {{- if $args -}}
    {{- $version := semver ($values.version | default .root.Chart.Version) -}}
    {{- range append $args (printf "--crds-version=%s@%s" .root.Chart.Name $version.String) -}}
      {{- $_ := set $crds "args" (append $crds.args (toJson .)) -}}
    {{- end -}}
    {{- $_ := set $crds "names" ($values.names | default $crds.names) -}}
    {{- $_ := set $crds "rollsBack" true -}}
  {{- end -}}
  {{- range $values.dropFields -}}
    {{- $_ := set $crds "args" (append $crds.args (printf "--drop-field=%s" . | replace "$" "$$" | toJson)) -}}
    {{- $_ := set $crds "dropped" (append $crds.dropped (splitList ":" . | first)) -}}
  {{- end -}}
{{- end -}}

{{/*
($b, key, content, path): puts one file into the carriers, and notes the names of its CRDs. A client-side
apply copies a ConfigMap into an annotation of at most 256 KiB, so a large file goes in parts. Text
stays text, which compresses far better in Helm's release than base64 does.
*/}}
{{- define "bookend.internal.carry" -}}
  {{- $b := index . 0 -}}
  {{- $crds := $b.crds -}}
  {{- $content := index . 2 -}}
  {{- $field := "data" -}}
  {{- $names := list -}}
  {{- if or (hasSuffix ".gz" (index . 1)) (regexMatch "[\\x00\\x7f-\\x{9f}\\x{feff}\\x{fffd}]" $content) -}}
    {{- $field = "binaryData" -}}
    {{- $content = b64enc $content -}}
    {{- $names = list "" -}}
  {{- else -}}
    {{- range regexSplit "(?m)^---" $content -1 -}}
      {{- $document := fromYaml . | default dict -}}
      {{- /* A description may quote a template, so the schemas of a file that parses are not looked at. */ -}}
      {{- $suspect := ternary . "" (hasKey $document "Error") -}}
      {{- range $document.items | default (list $document) -}}
        {{- if eq (toString .kind) "CustomResourceDefinition" -}}
          {{- $names = append $names (dig "metadata" "name" "" .) -}}
          {{- $annotations := omit (dig "metadata" "annotations" dict . | default dict) "kubectl.kubernetes.io/last-applied-configuration" -}}
          {{- $suspect = list $suspect .metadata.name .metadata.labels $annotations (dig "spec" "conversion" "" .) | toJson -}}
        {{- end -}}
      {{- end -}}
      {{- if regexMatch "[{][{][^}]*([.](Values|Release|Chart)|include |template )" $suspect -}}
        {{- fail (printf "%scrds.files: %s is a Helm template, and CRDs are applied as they are written; render it once with `helm template`, or take the plain CRDs that its project publishes" $b.prefix (index $ 3)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $crds "names" (concat $crds.names $names | uniq) -}}
  {{- /* A regular expression cuts between characters, and a thousand of base64 are whole bytes. */ -}}
  {{- range $i, $pieces := regexFindAll "(?s).{1,1000}" $content -1 | chunk 150 -}}
    {{- $part := join "" $pieces -}}
    {{- $size := len (toJson $part) -}}
    {{- if or (not $crds.carriers) (gt (add (last $crds.carriers).size $size) 200000) -}}
      {{- $name := include "bookend.internal.name" (list $b (printf "crds-%d" (len $crds.carriers))) -}}
      {{- $_ := set $crds "carriers" (append $crds.carriers (dict "name" $name "size" 0 "data" dict "binaryData" dict)) -}}
    {{- end -}}
    {{- $carrier := last $crds.carriers -}}
    {{- $_ := set $carrier "size" (add $carrier.size $size) -}}
    {{- $_ := set (get $carrier $field) (printf "%s.part%03d" (index $ 1) $i) $part -}}
  {{- end -}}
{{- end -}}
