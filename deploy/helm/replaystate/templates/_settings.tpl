{{/* The settings of `replaystate serve`, by their variables' names without the prefix. */}}
{{- define "replaystate.settings" -}}
{{- with .Values -}}
LISTEN: "{{ .listenHost }}:{{ .ports.grpc }}"
HEALTH_LISTEN: "{{ .listenHost }}:{{ .ports.health }}"
METRICS_LISTEN: "{{ .listenHost }}:{{ .ports.metrics }}"
KEYRING_FILE: /etc/replaystate/keyring/keyring
POOL_SIZE: "{{ int .database.poolSize }}"
CACHE_MIB: "{{ int .cacheMiB }}"
MAX_CONNECTION_AGE: "{{ int .maxConnectionAgeSeconds }}"
DRAIN_DELAY: "{{ int .drain.delaySeconds }}"
DRAIN_TIMEOUT: "{{ int .drain.timeoutSeconds }}"
LOG_LEVEL: {{ .logLevel }}
LOG_FORMAT: json
{{- if .tls.enabled }}
TLS_CERT: /etc/replaystate/tls/tls.crt
TLS_KEY: /etc/replaystate/tls/tls.key
{{- else }}
ALLOW_PLAINTEXT: true
{{- end }}
{{- if .tls.clientCaSecret }}
{{- if not .tls.enabled }}{{ fail "tls.clientCaSecret needs tls.enabled" }}{{ end }}
TLS_CLIENT_CA: /etc/replaystate/client-ca/ca.crt
{{- end }}
{{- if .profiles }}
PROFILES: /etc/replaystate/profiles/profiles.toml
{{- end }}
{{- if .tracing.endpoint }}
OTLP_ENDPOINT: {{ quote .tracing.endpoint }}
TRACE_REASONING: {{ .tracing.reasoning }}
{{- else if .tracing.reasoning }}
{{- fail "tracing.reasoning needs tracing.endpoint" }}
{{- end }}
{{- end }}
{{- end }}
