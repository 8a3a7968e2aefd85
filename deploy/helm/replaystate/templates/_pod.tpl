{{/* What the replicas and the migration have in common. */}}

{{- define "replaystate.podSpec" -}}
automountServiceAccountToken: false
# Service links would add REPLAYSTATE_* variables of their own.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "replaystate.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/* Takes the root, and the key of the URL in the database's Secret. */}}
{{- define "replaystate.databaseEnv" -}}
{{- $database := .root.Values.database -}}
- name: REPLAYSTATE_DATABASE_URL
  valueFrom:
    secretKeyRef:
      name: {{ quote $database.existingSecret }}
      key: {{ quote .key }}
- name: REPLAYSTATE_PGBOUNCER
  value: {{ quote $database.pgbouncer }}
{{- if $database.caKey }}
- name: PGSSLROOTCERT
  value: /etc/replaystate/database/ca.crt
- name: PGSSLMODE
  value: verify-full
{{- end }}
{{- end }}

{{/* Files come as volume sources by name. Each is mounted whole, as a subPath is never updated. */}}
{{- define "replaystate.databaseFiles" -}}
{{- with .Values.database.caKey }}
database:
  secret:
    secretName: {{ quote $.Values.database.existingSecret }}
    items: [{key: {{ quote . }}, path: ca.crt}]
{{- end }}
{{- end }}

{{- define "replaystate.serverFiles" -}}
keyring:
  secret:
    secretName: {{ quote .Values.keyring.existingSecret }}
    items: [{key: {{ quote .Values.keyring.key }}, path: keyring}]
    defaultMode: 288 # 0440
{{- if .Values.tls.enabled }}
tls:
  secret:
    secretName: {{ quote .Values.tls.existingSecret }}
    defaultMode: 288
{{- end }}
{{- with .Values.tls.clientCaSecret }}
client-ca:
  secret:
    secretName: {{ quote . }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- if .Values.profiles }}
profiles:
  configMap:
    name: {{ include "replaystate.name" . }}-profiles
{{- end }}
{{- include "replaystate.databaseFiles" . }}
{{- end }}

{{- define "replaystate.volumeMounts" -}}
volumeMounts:
  {{- range $name, $_ := fromYaml . }}
  - {name: {{ $name }}, mountPath: /etc/replaystate/{{ $name }}, readOnly: true}
  {{- end }}
{{- end }}

{{- define "replaystate.volumes" -}}
volumes:
  {{- range $name, $source := fromYaml . }}
  - name: {{ $name }}
    {{- toYaml $source | nindent 4 }}
  {{- end }}
{{- end }}
