{{- if .Values.migration.enabled -}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
{{- $files := include "replaystate.databaseFiles" . -}}
# Old replicas serve on while this runs, and after it. A failed Job stays, for its log.
apiVersion: batch/v1
kind: Job
{{ include "replaystate.metadata" (dict "root" . "suffix" "-migrate" "annotations" $hook) }}
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .Values.migration.deadlineSeconds }}
  template:
    metadata:
      labels:
        {{- merge (include "replaystate.migrationSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.migration.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "replaystate.podSpec" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "replaystate.container" . | nindent 10 }}
          command: [replaystate, migrate]
          env:
            {{- include "replaystate.databaseEnv" (dict "root" . "key" .Values.database.ownerUrlKey) | nindent 12 }}
            {{- with .Values.database.serviceRole }}
            - name: REPLAYSTATE_SERVICE_ROLE
              value: {{ quote . }}
            {{- end }}
      {{- if $files }}
          {{- include "replaystate.volumeMounts" $files | nindent 10 }}
      {{- include "replaystate.volumes" $files | nindent 6 }}
      {{- end }}
{{- if and .Values.networkPolicy.enabled .Values.networkPolicy.egress }}
---
# Also a hook, so that the first migration reaches Postgres in a namespace that denies by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "replaystate.metadata" (dict "root" . "suffix" "-migrate" "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) }}
spec:
  podSelector:
    matchLabels:
      {{- include "replaystate.migrationSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "replaystate.egress" . | nindent 4 }}
{{- end }}
{{- end }}
