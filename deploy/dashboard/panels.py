"""The panels, from the top of the dashboard down."""

from .grafana import dashboard, figure, graph, label_variable, table
from .queries import (
    ENFORCE,
    FELL_BACK,
    OBSERVE,
    STEP,
    TENANT,
    WHOLE_RANGE,
    events,
    fallback_rate,
    fallbacks,
    hit_rate,
    latency,
    level,
    per_second,
    series,
    share_of_new_turns,
)

REASONS = {
    "issuer_mismatch": "sent to another endpoint or account",
    "scope_mismatch": "sent to a model that cannot read it",
    "carrier_changed": "the client edited the turn's text or calls",
    "prefix_changed": "earlier messages, system prompt or tools changed",
    "unknown_state": "the turn was never captured in this thread",
    "quarantined": "the provider rejected it before",
    "ambiguous": "several captured turns look alike",
    "orphaned": "reasoning with no answer after it",
    "no_blob": "the provider issued only a summary",
    "unsupported": "the model takes no replayed reasoning",
}

_LOSSES = [
    [
        figure(
            "Fallback rate",
            "The share of new outcomes in the time range that were demoted, dropped or "
            "stripped. An outcome that the thread's previous step had too is not new.",
            "percentunit",
            fallback_rate(ENFORCE, ""),
            width=5,
        ),
        table(
            "Who loses reasoning",
            "Each tenant's fallback rate in the time range.",
            "percentunit",
            fallback_rate(ENFORCE, "tenant"),
            column="fallback rate",
            width=6,
        ),
        table(
            "Why",
            "Turns that newly fell back in the time range. The runbook has a remedy for each "
            "reason.",
            "short",
            fallbacks(ENFORCE),
            column="turns",
            meanings=REASONS,
            width=13,
        ),
    ],
    [
        graph(
            "Fallback rate by tenant",
            "A gap is a time without turns.",
            "percentunit",
            fallback_rate(ENFORCE, "tenant", STEP),
        ),
        graph(
            "Fallbacks by reason",
            "Turns that newly fell back.",
            "cpm",
            events("new_turns_total", "reason", ENFORCE, FELL_BACK),
        ),
    ],
    [
        graph(
            "Fallbacks by destination",
            "The provider and wire that the request was for, not those that minted the state.",
            "cpm",
            events("turns_total", "provider, wire, reason", ENFORCE, FELL_BACK, 'new="true"'),
        ),
        graph(
            "New outcomes",
            "`demoted` keeps readable reasoning as text. `kept` passes on uncaptured state.",
            "cpm",
            events("new_turns_total", "action", ENFORCE),
        ),
        graph(
            "Reasoning saved",
            "Turns that came without their state, and got it back.",
            "cpm",
            events("missing_turns_total", "tenant", ENFORCE),
        ),
    ],
]

_OBSERVED = [
    [
        table(
            "Lost today",
            "The share of new outcomes whose state the application left out, and enforce mode "
            "would restore.",
            "percentunit",
            share_of_new_turns(OBSERVE, "missing_turns_total", "tenant", over=WHOLE_RANGE),
            column="restorable",
            width=5,
        ),
        table(
            "Who would fall back",
            "The fallback rate that each tenant would have in enforce mode.",
            "percentunit",
            fallback_rate(OBSERVE, "tenant"),
            column="fallback rate",
            width=6,
        ),
        table(
            "Why they would",
            "Turns whose state is not valid where they were sent.",
            "short",
            fallbacks(OBSERVE),
            column="turns",
            meanings=REASONS,
            width=13,
        ),
    ]
]

_PROVIDERS_AND_CLIENTS = [
    [
        graph(
            "Reasoning that providers ignored",
            "It was restored and sent, and the provider says that it left it unread.",
            "cpm",
            events("ignored_reasoning_total", "tenant, provider, reason"),
        ),
        graph(
            "Recoveries",
            "Rejections by providers. `retry` stored a cure, and `give_up` found none.",
            "cpm",
            events("recoveries_total", "tenant, provider, verdict, rejection"),
        ),
        graph(
            "Repairs",
            "A long history is repaired, and counted, again on each step.",
            "cpm",
            events("repairs_total", "mode, provider, kind"),
        ),
    ],
    [
        graph(
            "Client bypasses",
            "Requests sent unprepared. They are reported with the next call that gets through.",
            "cpm",
            events("client_bypasses_total", "tenant, cause"),
        ),
        graph(
            "Lost Captures",
            "Answers that clients could not deliver. They come back as `unknown_state`.",
            "cpm",
            events("client_lost_captures_total", "tenant"),
        ),
        graph(
            "Captures",
            "`empty` is a failed or cut stream, and `duplicate` a retry.",
            "cpm",
            events("captures_total", "provider, result"),
        ),
    ],
]

_SERVICE = [
    [
        graph(
            "Calls",
            "Failed calls included.",
            "reqps",
            per_second("call_duration_seconds_count", "method", TENANT),
        ),
        graph(
            "Errors",
            "Failed calls, whoever is at fault.",
            "cpm",
            events("errors_total", "tenant, method, code, reason"),
        ),
        graph(
            "Latency",
            "From a call's headers to its reply.",
            "s",
            p50=latency(0.5, "method"),
            p99=latency(0.99, "method"),
        ),
    ],
    [
        graph(
            "Calls by replica",
            "A new replica should reach its share within the maximum connection age.",
            "reqps",
            per_second("call_duration_seconds_count", "instance"),
        ),
        graph(
            "CPU by replica",
            "A replica is saturated near 100%, which is one core.",
            "percentunit",
            per_second("process_cpu_seconds_total", "instance"),
        ),
        graph(
            "Calls in flight",
            "On the tenant's busiest replica, since limits apply to each.",
            "short",
            level("max", "calls_in_flight", "tenant", TENANT),
        ),
        graph(
            "Bytes in flight",
            "On the tenant's busiest replica.",
            "bytes",
            level("max", "bytes_in_flight", "tenant", TENANT),
        ),
    ],
]

_STORAGE = [
    [
        graph(
            "Hit rates",
            "`cache`: the thread was in memory. `resume`: the client sent only the new part.",
            "percentunit",
            cache=hit_rate("cache_lookups_total", ""),
            resume=hit_rate("resumes_total", "", TENANT),
        ),
        graph(
            "Cache size",
            "A full cache is normal. With a low hit rate too, it is too small.",
            "bytes",
            level("max", "cache_bytes", "instance"),
            budget=level("min", "cache_budget_bytes", ""),
        ),
        graph(
            "Postgres connections",
            "Busy connections of each replica, and the calls that wait for one.",
            "short",
            level("max", "pool_connections", "instance", 'state="busy"'),
            limit=level("min", "pool_max_connections", ""),
            waiting=level("sum", "pool_waiting_calls", ""),
        ),
        graph(
            "Replicas",
            "By version, and how many of them reach Postgres.",
            "short",
            level("count", "build_info", "version"),
            connected=level("sum", "database_up", ""),
        ),
    ],
    [
        graph(
            "Stored bytes",
            "Ciphertext, without indexes. It counts against the tenant's limit.",
            "bytes",
            level("max", "stored_bytes", "tenant", TENANT),
        ),
        graph(
            "Bytes captured",
            "What Captures add.",
            "Bps",
            per_second("captured_bytes_total", "tenant", TENANT),
        ),
        graph(
            "Purge lag",
            "How long the oldest expired thread has waited to be erased.",
            "s",
            lag=level("max", "purge_lag_seconds", ""),
        ),
        graph(
            "Expiry and damage",
            "Threads erased by retention, and stored records that failed to open.",
            "cpm",
            purged=f"60 * {per_second('purged_threads_total', '')}",
            damaged=f"60 * {per_second('damaged_records_total', '')}",
        ),
    ],
]

DASHBOARD = dashboard(
    "replaystate",
    [
        label_variable("namespace", "replaystate_build_info"),
        label_variable("job", 'replaystate_build_info{namespace=~"$namespace"}'),
        label_variable("tenant", series("new_turns_total")),
    ],
    {
        "Lost reasoning (enforce mode)": _LOSSES,
        "Observe mode: what applications lose today": _OBSERVED,
        "Providers and clients": _PROVIDERS_AND_CLIENTS,
        "Service": _SERVICE,
        "Cache and storage": _STORAGE,
    },
)
