{{/* The annotations that make an object a hook: when Helm creates it, in what order, and when it goes. */}}

{{/*
(bookend, mode, hook): a Job's. What the prepare hook has goes after a failure too, since nothing
would ever remove what a refused first install left.
*/}}
{{- define "bookend.internal.jobHook" -}}
{{- if .hook }}
helm.sh/hook: {{ .hook }}
{{- if eq .mode "prepare" }}
helm.sh/hook-weight: {{ quote .bookend.weights.prepare }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- else if eq .mode "install" }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- else }}
helm.sh/hook-weight: {{ quote .bookend.weights.teardown }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if .bookend.printsLogs }}
helm.sh/hook-output-log-policy: hook-failed,hook-succeeded
{{- end }}
{{- end }}
{{- end -}}

{{/* (bookend, inRollback): for what has to be there before the prepare Job, and perhaps the rollback Job. */}}
{{- define "bookend.internal.beforePrepare" -}}
helm.sh/hook: pre-install,pre-upgrade{{ if .inRollback }},pre-rollback{{ end }}
helm.sh/hook-weight: {{ sub .bookend.weights.prepare 1 | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}

{{/* For what has to be there before the teardown Job. Where weights are ignored, bookend waits for its rights. */}}
{{- define "bookend.internal.beforeTeardown" -}}
helm.sh/hook: pre-delete
helm.sh/hook-weight: {{ sub (atoi .weights.teardown) 1 | min -1 | quote }}
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{/* For what comes after every other hook of an install, an upgrade or a rollback. */}}
{{- define "bookend.internal.lastHook" -}}
helm.sh/hook: post-install,post-upgrade,post-rollback
helm.sh/hook-weight: "1000000"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}
