{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled -}}
# The health port needs no rule, since a pod's own node may always reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "replaystate.metadata" (dict "root" .) }}
spec:
  podSelector:
    matchLabels:
      {{- include "replaystate.serverSelector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := dict "grpc" $policy.clients "metrics" $policy.scrapers }}
    {{- /* A rule with no peers would allow everybody. */}}
    {{- if $peers }}
    - ports:
        - port: {{ get $.Values.ports $port }}
      from:
        {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- if $policy.egress }}
  egress:
    {{- include "replaystate.egress" . | nindent 4 }}
  {{- end }}
{{- end }}
