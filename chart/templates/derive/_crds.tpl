{{/* With no hook, nothing keeps Helm from deleting a CRD that has moved from the templates to `crds.files`. */}}
{{- define "bookend.internal.refuseUnkeptCrds" -}}
  {{- $bookend := set (pick . "root" "values" "prefix") "name" "unused" -}}
  {{- include "bookend.internal.loadCrds" $bookend -}}
  {{- range compact $bookend.crds.names -}}
    {{- $annotations := dig "metadata" "annotations" dict (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .) -}}
    {{- if and (eq (get $annotations "meta.helm.sh/release-name") $bookend.root.Release.Name) (ne (get $annotations "helm.sh/resource-policy") "keep") -}}
      {{- fail (printf "%senabled: Helm would delete the CRD %s and its objects, since it was a template and no hook is there to keep it; first run: kubectl annotate crd %s helm.sh/resource-policy=keep" $bookend.prefix . .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{/*
Sets `crds`:

  configMaps  those that hold the files, each with name, data and binaryData
  names       the CRDs to grant rights on, where "" is any
  flags       those of `bookend prepare`, quoted
  dropped     the names of the CRDs that may lose a field
  rollsBack   whether there are CRDs to see to before a rollback
  image       an image to run in place of the usual one
*/}}
{{- define "bookend.internal.loadCrds" -}}
  {{- $bookend := . -}}
  {{- $values := .values.crds | default dict -}}
  {{- $crds := dict "configMaps" list "names" list "flags" list "dropped" list "rollsBack" false "image" $values.image -}}
  {{- $_ := set . "crds" $crds -}}
  {{- $files := dict -}}
  {{- range $glob := $values.files -}}
    {{- range $path, $_ := $bookend.root.Files.Glob $glob -}}
      {{- $_ := set $files $path ($bookend.root.Files.Get $path) -}}
    {{- else -}}
      {{- fail (printf "%scrds.files: %q matches no file of the chart %s; templates, and what .helmignore names, cannot be read" $bookend.prefix $glob $bookend.root.Chart.Name) -}}
    {{- end -}}
  {{- end -}}
  {{- range $i, $path := keys $files | sortAlpha -}}
    {{- $key := printf "%03d-%s" $i (regexReplaceAll "[^-._a-zA-Z0-9]" (base $path) "_") -}}
    {{- include "bookend.internal.addCrdFile" (dict "bookend" $bookend "path" $path "key" $key "content" (get $files $path)) -}}
  {{- end -}}
  {{- $flags := ternary (list "--crds=/bookend-crds") list (not (empty $files)) -}}
  {{- with $values.path -}}
    {{- $flags = append $flags (printf "--crds=%s" .) -}}
    {{- $_ := set $crds "names" (list "") -}}
  {{- end -}}
  {{- if $flags -}}
    {{- $version := semver ($values.version | default .root.Chart.Version) -}}
    {{- range append $flags (printf "--crds-version=%s@%s" .root.Chart.Name $version.String) -}}
      {{- $_ := set $crds "flags" (append $crds.flags (toJson .)) -}}
    {{- end -}}
    {{- $_ := set $crds "names" ($values.names | default $crds.names) -}}
    {{- $_ := set $crds "rollsBack" true -}}
  {{- end -}}
  {{- range $values.dropFields -}}
    {{- $_ := set $crds "flags" (append $crds.flags (printf "--drop-field=%s" . | include "bookend.internal.literal")) -}}
    {{- $_ := set $crds "dropped" (append $crds.dropped (splitList ":" . | first)) -}}
  {{- end -}}
{{- end -}}

{{/*
(bookend, path, key, content): puts one file into the ConfigMaps, and notes the names of its CRDs. A client-side
apply copies a ConfigMap into an annotation of at most 256 KiB, so a large file goes in parts. Text
stays text, which compresses far better in Helm's release than base64 does.
*/}}
{{- define "bookend.internal.addCrdFile" -}}
  {{- $bookend := .bookend -}}
  {{- $crds := $bookend.crds -}}
  {{- $content := .content -}}
  {{- $field := "data" -}}
  {{- $names := list -}}
  {{- if or (hasSuffix ".gz" .key) (regexMatch "[\\x00\\x7f-\\x{9f}\\x{feff}\\x{fffd}]" $content) -}}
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
        {{- fail (printf "%scrds.files: %s is a Helm template, and CRDs are applied as they are written; render it once with `helm template`, or take the plain CRDs that its project publishes" $bookend.prefix $.path) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $crds "names" (concat $crds.names $names | uniq) -}}
  {{- /* A regular expression cuts between characters, and a thousand of base64 are whole bytes. */ -}}
  {{- range $i, $pieces := regexFindAll "(?s).{1,1000}" $content -1 | chunk 150 -}}
    {{- $part := join "" $pieces -}}
    {{- $size := len (toJson $part) -}}
    {{- if or (not $crds.configMaps) (gt (add (last $crds.configMaps).size $size) 200000) -}}
      {{- $name := include "bookend.internal.name" (dict "bookend" $bookend "suffix" (printf "crds-%d" (len $crds.configMaps))) -}}
      {{- $_ := set $crds "configMaps" (append $crds.configMaps (dict "name" $name "size" 0 "data" dict "binaryData" dict)) -}}
    {{- end -}}
    {{- $configMap := last $crds.configMaps -}}
    {{- $_ := set $configMap "size" (add $configMap.size $size) -}}
    {{- $_ := set (get $configMap $field) (printf "%s.part%03d" $.key $i) $part -}}
  {{- end -}}
{{- end -}}
