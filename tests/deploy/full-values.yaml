# Every optional part of the chart.
image:
  repository: registry.example.com/agents/replaystate
  tag: 0.1.0-1
  pullSecrets: [registry]
database:
  caKey: authority
  poolSize: 4
  pgbouncer: true
keyring:
  existingSecret: root-keys
  key: keys.txt
tls:
  clientCaSecret: clients
profiles: |
  [[profile]]
  hosts = ["models.example.com"]
  placeholder = true
migration:
  podAnnotations: {sidecar.istio.io/inject: "false"}
cacheMiB: 2000000
logLevel: debug
tracing:
  endpoint: http://collector.example.com:4317
  reasoning: true
extraEnv:
  - {name: REPLAYSTATE_TENANT_MAX_CALLS, value: "64"}
autoscaling:
  enabled: true
podDisruptionBudget:
  maxUnavailable: 25%
service:
  type: LoadBalancer
  annotations: {example.com/internal: "true"}
networkPolicy:
  clients:
    - namespaceSelector: {matchLabels: {team: agents}}
  egress:
    - to: [{ipBlock: {cidr: 192.0.2.0/24}}]
      ports: [{port: 5432}]
serviceMonitor:
  enabled: true
  labels: {release: monitoring}
prometheusRule:
  enabled: true
  labels: {release: monitoring}
  runbookUrl: https://example.com/runbook
  overrides:
    ReplayStateFallbackRateHigh: {threshold: 0.25, for: 1h, severity: critical}
    ReplayStateCertificateExpiring: {threshold: 2592000}
    ReplayStatePurgeLagging: {enabled: false}
dashboard:
  annotations: {grafana_folder: Agents}
serviceAccount:
  annotations: {example.com/role: replaystate}
podAnnotations: {example.com/owner: agents}
podLabels: {team: agents, app.kubernetes.io/name: not-this}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: dedicated, operator: Exists}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference: {matchExpressions: [{key: fast, operator: Exists}]}
