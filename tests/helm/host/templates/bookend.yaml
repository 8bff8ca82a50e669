{{ include "bookend.hooks" . }}
