{{/* It owns the record and the Lease, takes the skip annotation, and is what `--release` reads. */}}
{{- define "bookend.internal.planConfigMap" }}
---
apiVersion: v1
kind: ConfigMap
data: {{- dict "plan.yaml" .text | toYaml | nindent 2 }}
{{- /* This comes last, since Helm trims a document and would cut the plan's last newline. */}}
metadata:
  name: {{ .name }}-bookend-plan
  namespace: {{ toYaml .namespace }}
  labels: {{- include "bookend.internal.labels" (dict "bookend" . "component" "plan" "role" "plan" "release" .root.Release.Name) | nindent 4 }}
  annotations: {{- include "bookend.internal.annotations" (dict "bookend" . "own" (include "bookend.internal.planAnnotations" .)) | nindent 4 }}
{{ end -}}

{{- define "bookend.internal.planAnnotations" -}}
bookend.dev/install-jobs: {{ join "," .installJobs }}
bookend.dev/tracks-install: {{ toString .tracksInstall | quote }}
{{- end -}}

{{/* The install leaves a ConfigMap of this name, which Helm deletes only once every other hook has succeeded. */}}
{{- define "bookend.internal.unfinishedConfigMap" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}-bookend-unfinished
  namespace: {{ toYaml .namespace }}
  labels: {{- include "bookend.internal.labels" (dict "bookend" . "component" "install" "role" "unfinished") | nindent 4 }}
  annotations: {{- include "bookend.internal.annotations" (dict "bookend" . "own" (include "bookend.internal.lastHook" .)) | nindent 4 }}
{{ end -}}

{{/*
The install leaves a ConfigMap of this name. Helm deletes that to create this hook, and a tool that
does not know hooks never does. So the teardown can recognise Helm whatever the program is called.
*/}}
{{- define "bookend.internal.witnessConfigMap" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}-bookend-witness
  namespace: {{ toYaml .namespace }}
  labels: {{- include "bookend.internal.labels" (dict "bookend" . "component" "teardown" "role" "witness") | nindent 4 }}
  annotations: {{- include "bookend.internal.annotations" (dict "bookend" . "own" (include "bookend.internal.beforeTeardown" .)) | nindent 4 }}
{{ end -}}

{{/*
The files of `crds.files`, for the prepare Job to mount. They are hooks, since nothing of the release
exists before a first install, and before an upgrade it is the old revision's.
*/}}
{{- define "bookend.internal.crdConfigMaps" -}}
{{- $hook := include "bookend.internal.beforePrepare" (dict "bookend" . "inRollback" .crds.rollsBack) -}}
{{- range .crds.configMaps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
  namespace: {{ toYaml $.namespace }}
  labels: {{- include "bookend.internal.labels" (dict "bookend" $ "component" "prepare") | nindent 4 }}
  annotations: {{- include "bookend.internal.annotations" (dict "bookend" $ "own" $hook) | nindent 4 }}
data: {{ toJson .data }}
binaryData: {{ toJson .binaryData }}
{{ end -}}
{{- end -}}
