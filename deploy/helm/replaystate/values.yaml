# The chart makes no Secret. docs/operations.md shows how to make the three that it names.

# Replaces the name of the chart's objects, which is otherwise made from the release's.
fullnameOverride: ""

image:
  # Build deploy/Dockerfile, and push it to a registry of your own.
  repository: replaystate
  # Defaults to the chart's appVersion. Pin a digest as `0.1.0@sha256:...`.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

database:
  existingSecret: replaystate-database
  # The key with the URL that replicas use.
  urlKey: url
  # The key with the owner's URL, for migrations and administration.
  ownerUrlKey: owner-url
  # The replicas' role, which each migration grants what it needs. With a single role, empty this
  # and set ownerUrlKey to urlKey.
  serviceRole: replaystate_service
  # The key with the server's certificate authority. With it, `sslmode` defaults to `verify-full`.
  caKey: ""
  # Connections of each replica.
  poolSize: 10
  # The URLs lead to a pooler in transaction mode.
  pgbouncer: false

# The root keys. Replicas notice a change without a restart.
keyring:
  existingSecret: replaystate-keyring
  key: keyring

tls:
  # Without it, tokens and prompts cross the network in the clear, unless a mesh encrypts them.
  enabled: true
  # Has tls.crt and tls.key. Replicas notice a renewal without a restart.
  existingSecret: replaystate-tls
  # A Secret with ca.crt. Clients must then show a certificate that it signed.
  clientCaSecret: ""

# The text of a profile file: --set-file profiles=profiles.toml
profiles: ""

# Runs before each install and upgrade. If it fails, no replica is touched.
migration:
  enabled: true
  deadlineSeconds: 280
  # For instance, to keep out a mesh sidecar that would never let the Job end.
  podAnnotations: {}

# Every address of the pod. Use "[::]" on an IPv6 cluster.
listenHost: 0.0.0.0
ports:
  grpc: 50051
  # Plaintext and health only, since Kubernetes' gRPC probes cannot use TLS.
  health: 50052
  metrics: 9464

cacheMiB: 256
logLevel: info
# Connections are ended gracefully at this age, so that new pods get their share.
maxConnectionAgeSeconds: 300

drain:
  # A stopping pod serves on for this long. Cluster DNS may name it for 30 s, and clients look
  # every 10 s.
  delaySeconds: 45
  # Then the calls in flight have this long to end.
  timeoutSeconds: 20

tracing:
  # An OTLP/gRPC URL. Empty turns tracing off.
  endpoint: ""
  # Put readable reasoning, which can quote prompts, in Capture spans.
  reasoning: false

# Any other setting of `replaystate serve`, as container `env` entries.
extraEnv: []

replicas: 3
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  # Percent of the CPU request.
  targetCpuUtilization: 70

# A replica is one process, and uses about one core at most.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    # A full cache, and one tenant at all of its default limits. See docs/reliability.md.
    memory: 4Gi

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The Service with one address. A headless one, which the clients prefer, is always made too.
service:
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may call the API. An empty list allows nobody.
  clients:
    - podSelector: {}
  # Peers that may read /metrics, which has no authentication and shows tenant names.
  scrapers:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
  # Egress rules for Postgres and the trace collector. With any, all else but DNS is denied.
  egress: []

# This and prometheusRule need the Prometheus Operator, and the labels that it selects by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s

prometheusRule:
  enabled: false
  labels: {}
  # Label matchers for this release's series, if something other than serviceMonitor scrapes it.
  selector: ""
  # Where your people can read docs/runbook.md.
  runbookUrl: docs/runbook.md
  # By alert name, any of: enabled, threshold, for, severity.
  overrides: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: true
  labels:
    grafana_dashboard: "1"
  annotations: {}

serviceAccount:
  annotations: {}
podAnnotations: {}
podLabels: {}
# OpenShift assigns the ids itself: set the three to null there.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Replicas are spread over these, where the cluster allows it.
topologyKeys:
  - topology.kubernetes.io/zone
  - kubernetes.io/hostname
