# Compose loads this file as it is. The chart narrows each `job="replaystate"` to its release, and
# can replace the number that ends an expression, which is its threshold.
groups:
  - name: replaystate
    rules:
      - alert: ReplayStateFallbackRateHigh
        expr: |
          sum by (namespace, job, tenant) (increase(replaystate_new_turns_total{job="replaystate", mode="enforce", action=~"demoted|dropped|stripped"}[15m]))
          / (sum by (namespace, job, tenant) (increase(replaystate_new_turns_total{job="replaystate", mode="enforce"}[15m])) >= 20)
          > 0.1
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of tenant {{ $labels.tenant }}'s turns lose their reasoning."
          runbook_url: docs/runbook.md#replaystatefallbackratehigh

      - alert: ReplayStateReasoningIgnored
        expr: |
          sum by (namespace, job, tenant, provider) (increase(replaystate_ignored_reasoning_total{job="replaystate"}[15m]))
          > 10
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.provider }} ignores reasoning that tenant {{ $labels.tenant }} replays."
          runbook_url: docs/runbook.md#replaystatereasoningignored

      - alert: ReplayStateRecoveryFailing
        expr: |
          sum by (namespace, job, tenant, provider, rejection) (increase(replaystate_recoveries_total{job="replaystate", verdict="give_up"}[15m]))
          > 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.provider }} rejects tenant {{ $labels.tenant }}'s requests ({{ $labels.rejection }}), and no cure helps."
          runbook_url: docs/runbook.md#replaystaterecoveryfailing

      - alert: ReplayStateClientsBypassing
        expr: |
          sum by (namespace, job, tenant) (increase(replaystate_client_bypasses_total{job="replaystate", cause!="no_thread"}[15m]))
          > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Tenant {{ $labels.tenant }}'s clients send requests unprepared."
          runbook_url: docs/runbook.md#replaystateclientsbypassing

      - alert: ReplayStateCapturesLost
        expr: |
          sum by (namespace, job, tenant) (increase(replaystate_client_lost_captures_total{job="replaystate"}[15m]))
          > 0
        labels:
          severity: warning
        annotations:
          summary: "Tenant {{ $labels.tenant }}'s clients gave up Captures."
          runbook_url: docs/runbook.md#replaystatecaptureslost

      - alert: ReplayStateCorruptState
        expr: |
          sum by (namespace, job, tenant) (increase(replaystate_errors_total{job="replaystate", code="data_loss"}[15m]))
          > 0
        labels:
          severity: critical
        annotations:
          summary: "Stored state of tenant {{ $labels.tenant }} fails to open."
          runbook_url: docs/runbook.md#replaystatecorruptstate

      - alert: ReplayStateTenantLimited
        expr: |
          sum by (namespace, job, tenant, reason) (increase(replaystate_errors_total{job="replaystate", code="resource_exhausted"}[5m]))
          > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Tenant {{ $labels.tenant }}'s calls are refused ({{ $labels.reason }})."
          runbook_url: docs/runbook.md#replaystatetenantlimited

      - alert: ReplayStateErrorRateHigh
        expr: |
          sum by (namespace, job) (rate(replaystate_errors_total{job="replaystate", code=~"internal|unavailable|deadline_exceeded"}[5m]))
          / sum by (namespace, job) (rate(replaystate_call_duration_seconds_count{job="replaystate"}[5m]))
          > 0.01
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail through no fault of the caller."
          runbook_url: docs/runbook.md#replaystateerrorratehigh

      - alert: ReplayStateLatencyHigh
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, method, le) (rate(replaystate_call_duration_seconds_bucket{job="replaystate", method=~"prepare|capture"}[5m])))
          > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One {{ $labels.method }} call in a hundred takes over {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#replaystatelatencyhigh

      - alert: ReplayStateDown
        expr: |
          absent(up{job="replaystate"}) or max by (namespace, job) (up{job="replaystate"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Prometheus reaches no replica.
          runbook_url: docs/runbook.md#replaystatedown

      - alert: ReplayStateReplicaDown
        expr: |
          up{job="replaystate"} == 0 and on (namespace, job) up{job="replaystate"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Prometheus does not reach the replica at {{ $labels.instance }}."
          runbook_url: docs/runbook.md#replaystatereplicadown

      - alert: ReplayStateDatabaseDown
        expr: |
          min by (namespace, job) (replaystate_database_up{job="replaystate"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: One or more replicas cannot reach Postgres.
          runbook_url: docs/runbook.md#replaystatedatabasedown

      - alert: ReplayStatePoolSaturated
        expr: |
          avg_over_time(replaystate_pool_connections{job="replaystate", state="busy"}[5m])
          / ignoring (state) replaystate_pool_max_connections{job="replaystate"}
          > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The replica at {{ $labels.instance }} keeps {{ $value | humanizePercentage }} of its connections busy."
          runbook_url: docs/runbook.md#replaystatepoolsaturated

      - alert: ReplayStatePurgeLagging
        expr: |
          max by (namespace, job) (replaystate_purge_lag_seconds{job="replaystate"})
          > 3600
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "An expired thread has waited {{ $value | humanizeDuration }} to be erased."
          runbook_url: docs/runbook.md#replaystatepurgelagging

      - alert: ReplayStateCertificateExpiring
        expr: |
          min by (namespace, job) (replaystate_tls_expiry_timestamp_seconds{job="replaystate"} > 0) - time()
          < 604800
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The served certificate expires in {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#replaystatecertificateexpiring
