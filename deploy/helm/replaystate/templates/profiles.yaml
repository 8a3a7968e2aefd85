{{- if .Values.profiles -}}
apiVersion: v1
kind: ConfigMap
{{ include "replaystate.metadata" (dict "root" . "suffix" "-profiles") }}
data:
  profiles.toml: {{ quote .Values.profiles }}
{{- end }}
