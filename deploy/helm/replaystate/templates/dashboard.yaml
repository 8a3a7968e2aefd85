{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "replaystate.metadata" (dict "root" . "suffix" "-grafana" "labels" .Values.dashboard.labels "annotations" .Values.dashboard.annotations) }}
data:
  replaystate.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
