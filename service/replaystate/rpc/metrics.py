"""Every Prometheus metric. Label values are lower case and come from bounded sets.

`tenant` is a tenant's name, `provider` a profile's name, `mode` is `enforce` or `observe`, and
`wire`, `action`, `reason`, `kind` and `verdict` are the API's enum values without their prefix,
with `none` for the unspecified one.
"""

import functools
from typing import TYPE_CHECKING, TypeVar

from prometheus_client import Counter, Gauge, Histogram, Info, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

MAX_TENANT_LABELS = 200
# Neither is a valid tenant name.
OTHER_TENANTS = "(other)"
NO_TENANT = "(none)"

BYPASS_CAUSES = ("no_thread", "error", "timeout", "circuit_open")
_FALLBACKS = (
    "unknown_state",
    "carrier_changed",
    "issuer_mismatch",
    "scope_mismatch",
    "quarantined",
    "prefix_changed",
    "no_blob",
)
_OUTCOMES = {
    "restored": ("none",),
    "kept": ("unknown_state",),
    "stripped": ("unknown_state",),
    "demoted": _FALLBACKS,
    "dropped": (*_FALLBACKS, "orphaned", "ambiguous", "unsupported"),
}
_TARGET = ("tenant", "wire", "provider")

TURNS = Counter(
    "replaystate_turns_total",
    "Every outcome of every Prepare. `new` is false if the thread's previous step had it too.",
    (*_TARGET, "mode", "action", "reason", "new"),
)
NEW_TURNS = Counter(
    "replaystate_new_turns_total",
    "Outcomes that the thread's previous step did not have. Starts at zero for every tenant.",
    ("tenant", "mode", "action", "reason"),
)
MISSING_TURNS = Counter(
    "replaystate_missing_turns_total",
    "New restored turns whose state the request lacked. In observe mode they are lost today.",
    ("tenant", "mode"),
)
REPAIRS = Counter(
    "replaystate_repairs_total", "Every repair of every Prepare.", (*_TARGET, "mode", "kind")
)
RESUMES = Counter(
    "replaystate_resumes_total",
    "Prepares that sent a resume point: `hit` or `miss`.",
    ("tenant", "result"),
)
CAPTURES = Counter(
    "replaystate_captures_total",
    "Captures: `stored`, `duplicate`, or `empty` for a failed or cut stream.",
    (*_TARGET, "result"),
)
CAPTURED_BYTES = Counter(
    "replaystate_captured_bytes_total", "Bytes that Captures stored.", ("tenant",)
)
IGNORED_REASONING = Counter(
    "replaystate_ignored_reasoning_total",
    "Replayed reasoning that a provider says it ignored, by its documented reason or `other`.",
    (*_TARGET, "reason"),
)
RECOVERIES = Counter(
    "replaystate_recoveries_total",
    "Recover's verdicts, by class of rejection.",
    (*_TARGET, "verdict", "rejection"),
)
CLIENT_BYPASSES = Counter(
    "replaystate_client_bypasses_total",
    "Requests that clients sent unprepared: `no_thread`, `error`, `timeout` or `circuit_open`.",
    ("tenant", "cause"),
)
CLIENT_LOST_CAPTURES = Counter(
    "replaystate_client_lost_captures_total", "Captures that clients gave up.", ("tenant",)
)
ERRORS = Counter(
    "replaystate_errors_total",
    "Failed calls, by status code and error reason.",
    ("tenant", "method", "code", "reason"),
)
CALL_DURATION = Histogram(
    "replaystate_call_duration_seconds",
    "The time from a call's headers to its reply, failed calls included.",
    ("tenant", "method"),
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
)
CALLS_IN_FLIGHT = Gauge("replaystate_calls_in_flight", "Calls being served.", ("tenant",))
BYTES_IN_FLIGHT = Gauge(
    "replaystate_bytes_in_flight", "The size of the requests being served.", ("tenant",)
)

CACHE_LOOKUPS = Counter(
    "replaystate_cache_lookups_total", "Reads of a thread: `hit` or `miss`.", ("result",)
)
CACHE_BYTES = Gauge("replaystate_cache_bytes", "The size of the cached threads.")
CACHE_BUDGET_BYTES = Gauge("replaystate_cache_budget_bytes", "The most that the cache may hold.")
BATCHES = Counter(
    "replaystate_batches_total",
    "Batches of statements: `sent`, or `failed`, after which each call went on alone.",
    ("result",),
)
POOL_CONNECTIONS = Gauge(
    "replaystate_pool_connections", "Connections to Postgres: `busy` or `idle`.", ("state",)
)
POOL_MAX_CONNECTIONS = Gauge(
    "replaystate_pool_max_connections", "The most connections that the pool may open."
)
POOL_WAITING_CALLS = Gauge("replaystate_pool_waiting_calls", "Calls waiting for a connection.")
DATABASE_UP = Gauge("replaystate_database_up", "1 while Postgres answers, else 0.")
STORED_BYTES = Gauge(
    "replaystate_stored_bytes",
    "Bytes in Postgres. Every replica reports the whole, so take the maximum.",
    ("tenant",),
)
PURGE_LAG = Gauge(
    "replaystate_purge_lag_seconds", "How long the oldest expired thread has waited for its purge."
)
PURGED_THREADS = Counter("replaystate_purged_threads_total", "Expired threads that were erased.")
DAMAGED_RECORDS = Counter(
    "replaystate_damaged_records_total", "Reads of a record or a thread key that failed to open."
)
TLS_EXPIRY = Gauge(
    "replaystate_tls_expiry_timestamp_seconds",
    "When the served certificate expires. Zero without TLS.",
)
BUILD = Info("replaystate_build", "The running version.")

_labelled_tenants: set[str] = set()

_Metric = TypeVar("_Metric", Counter, Histogram)


def series(metric: _Metric, *labels: str) -> _Metric:
    """`labels`, cached for what every step counts."""
    return metric.labels(*labels)


if not TYPE_CHECKING:  # The cache would hide the signature.
    series = functools.cache(series)


def tenant_label(name: str) -> str:
    """Return a tenant's label value: its name, until `MAX_TENANT_LABELS` names are in use."""
    if name not in _labelled_tenants:
        if len(_labelled_tenants) >= MAX_TENANT_LABELS:
            name = OTHER_TENANTS
        if name not in _labelled_tenants:
            _labelled_tenants.add(name)
            _start_at_zero(name)
    return name


def _start_at_zero(tenant: str) -> None:
    """Export rare events before they happen, since rate() misses a series' first value."""
    for mode in ("enforce", "observe"):
        MISSING_TURNS.labels(tenant, mode)
        for action, reasons in _OUTCOMES.items():
            for reason in reasons:
                NEW_TURNS.labels(tenant, mode, action, reason)
    for cause in BYPASS_CAUSES:
        CLIENT_BYPASSES.labels(tenant, cause)
    CLIENT_LOST_CAPTURES.labels(tenant)
    for method in ("prepare", "capture", "recover", "route"):
        ERRORS.labels(tenant, method, "data_loss", "corrupt_state")
        ERRORS.labels(tenant, method, "internal", "internal")
