"""Turns the results of calls, and the store's figures, into metrics."""

import functools
from collections import Counter
from enum import IntEnum
from operator import attrgetter

from replaystate import replay
from replaystate.rpc import metrics
from replaystate.rpc.metrics import series
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage import Stats


@functools.lru_cache(None, typed=True)
def label(value: IntEnum) -> str:
    return value.name.lower() if value else "none"


def count_prepare(tenant: str, prepared: replay.Prepared, *, observed: bool) -> None:
    target = _target_labels(tenant, prepared.target)
    mode = "observe" if observed else "enforce"
    new = dict.fromkeys(prepared.counts, 0)
    missing = 0
    for each in prepared.new_outcomes:
        new[each.action, each.reason] += 1
        missing += each.was_missing and each.action is replay.Action.RESTORED
    for kind, count in prepared.counts.items():
        outcome = mode, *map(label, kind)
        if new[kind]:
            series(metrics.TURNS, *target, *outcome, "true").inc(new[kind])
            series(metrics.NEW_TURNS, tenant, *outcome).inc(new[kind])
        if count > new[kind]:
            series(metrics.TURNS, *target, *outcome, "false").inc(count - new[kind])
    if missing:
        series(metrics.MISSING_TURNS, tenant, mode).inc(missing)
    if prepared.repairs:
        for repair, count in Counter(map(attrgetter("kind"), prepared.repairs)).items():
            series(metrics.REPAIRS, *target, mode, label(repair)).inc(count)


def count_capture(tenant: str, captured: replay.Captured, stored_bytes: int) -> None:
    target = _target_labels(tenant, captured.target)
    result = "stored" if stored_bytes else "duplicate" if captured.records else "empty"
    series(metrics.CAPTURES, *target, result).inc()
    series(metrics.CAPTURED_BYTES, tenant).inc(stored_bytes)
    if result != "duplicate":
        for reason, count in captured.ignored.items():
            metrics.IGNORED_REASONING.labels(*target, reason).inc(count)


def count_recovery(tenant: str, recovery: replay.Recovery) -> None:
    target = _target_labels(tenant, recovery.target)
    metrics.RECOVERIES.labels(*target, label(recovery.verdict), recovery.rejection or "none").inc()


def count_client_report(tenant: str, report: pb.ClientReport) -> None:
    for cause in metrics.BYPASS_CAUSES:
        metrics.CLIENT_BYPASSES.labels(tenant, cause).inc(getattr(report, f"bypassed_{cause}"))
    metrics.CLIENT_LOST_CAPTURES.labels(tenant).inc(report.lost_captures)


def publish_stats(now: Stats, before: Stats | None) -> None:
    metrics.CACHE_BYTES.set(now.cache_bytes)
    metrics.CACHE_BUDGET_BYTES.set(now.cache_budget_bytes)
    metrics.POOL_CONNECTIONS.labels("busy").set(now.pool_connections - now.pool_idle_connections)
    metrics.POOL_CONNECTIONS.labels("idle").set(now.pool_idle_connections)
    metrics.POOL_WAITING_CALLS.set(now.pool_waiting_calls)
    metrics.PURGE_LAG.set(now.purge_lag_seconds)
    for counter, total in (
        (metrics.CACHE_LOOKUPS.labels("hit"), "cache_hits_total"),
        (metrics.CACHE_LOOKUPS.labels("miss"), "cache_misses_total"),
        (metrics.BATCHES.labels("sent"), "sent_batches_total"),
        (metrics.BATCHES.labels("failed"), "failed_batches_total"),
        (metrics.PURGED_THREADS, "purged_threads_total"),
        (metrics.DAMAGED_RECORDS, "damaged_records_total"),
    ):
        counter.inc(getattr(now, total) - getattr(before, total, 0))
    if before is None or now.stored_bytes is not before.stored_bytes:
        earlier = before.stored_bytes if before else {}  # A deleted tenant's size returns to zero.
        sizes = dict.fromkeys(map(metrics.tenant_label, [*earlier, *now.stored_bytes]), 0)
        for name, size in now.stored_bytes.items():
            sizes[metrics.tenant_label(name)] += size
        for tenant, size in sizes.items():
            metrics.STORED_BYTES.labels(tenant).set(size)


def _target_labels(tenant: str, target: replay.Resolved) -> tuple[str, str, str]:
    return tenant, target.origin.wire, target.profile.provider
