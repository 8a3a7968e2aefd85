{{/* Short enough for the longest suffix, "-headless", within a name's 63 characters. */}}
{{- define "replaystate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-replaystate" .Release.Name) (contains "replaystate" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "replaystate.release" -}}
app.kubernetes.io/name: replaystate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "replaystate.labels" -}}
{{ include "replaystate.release" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The component keeps the migration's pod out of the Services and the disruption budget. */}}
{{- define "replaystate.serverSelector" -}}
{{ include "replaystate.release" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "replaystate.migrationSelector" -}}
{{ include "replaystate.release" . }}
app.kubernetes.io/component: migration
{{- end }}

{{/* Takes the root and any of: suffix, labels, annotations. */}}
{{- define "replaystate.metadata" -}}
metadata:
  name: {{ include "replaystate.name" .root }}{{ .suffix | default "" }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "replaystate.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "replaystate.egress" -}}
- ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
{{ toYaml .Values.networkPolicy.egress }}
{{- end }}
