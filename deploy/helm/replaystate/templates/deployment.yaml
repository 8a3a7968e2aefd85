{{- $files := include "replaystate.serverFiles" . -}}
{{- $ports := .Values.ports -}}
{{- if ne (values $ports | toStrings | uniq | len) 3 }}{{ fail "the three ports must differ" }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "replaystate.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- else }}
  {{- /* A count that left the manifest would fall to one, so an upgrade repeats the live one. */}}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "replaystate.name" .) }}
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  # Clients get time to find a new pod before an old one goes.
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  selector:
    matchLabels:
      {{- include "replaystate.serverSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "replaystate.serverSelector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- /* The profile file is read once, so a change must roll the pods. */}}
        {{- merge (dict "checksum/profiles" (sha256sum .Values.profiles)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "replaystate.podSpec" . | nindent 6 }}
      serviceAccountName: {{ include "replaystate.name" . }}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 10 }}
      {{- with .Values.topologyKeys }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "replaystate.serverSelector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: replaystate
          {{- include "replaystate.container" . | nindent 10 }}
          command: [replaystate, serve]
          env:
            {{- include "replaystate.databaseEnv" (dict "root" . "key" .Values.database.urlKey) | nindent 12 }}
            {{- range $name, $value := include "replaystate.settings" . | fromYaml }}
            - name: REPLAYSTATE_{{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $name, $port := $ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          startupProbe:
            grpc: {port: {{ $ports.health }}, service: liveness}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # Liveness ignores Postgres, since a restart would not bring it back.
          livenessProbe:
            grpc: {port: {{ $ports.health }}, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: {port: {{ $ports.health }}}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          {{- include "replaystate.volumeMounts" $files | nindent 10 }}
      {{- include "replaystate.volumes" $files | nindent 6 }}
