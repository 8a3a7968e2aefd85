"""PromQL, narrowed by the dashboard's variables. `by` lists labels, and `where` adds matchers."""

RELEASE = 'namespace=~"$namespace", job=~"$job"'
TENANT = 'tenant=~"$tenant"'
ENFORCE = 'mode="enforce"'
OBSERVE = 'mode="observe"'
FELL_BACK = 'action=~"demoted|dropped|stripped"'

WHOLE_RANGE = "$__range"
STEP = "$__rate_interval"


def series(metric: str, *where: str) -> str:
    name = metric if metric.startswith("process_") else f"replaystate_{metric}"
    return f"{name}{{{', '.join([RELEASE, *where])}}}"


def total(metric: str, by: str, *where: str, over: str = WHOLE_RANGE) -> str:
    return f"sum by ({by}) (increase({series(metric, *where)}[{over}]))"


def per_second(metric: str, by: str, *where: str) -> str:
    return f"sum by ({by}) (rate({series(metric, *where)}[{STEP}]))"


def events(metric: str, by: str, *where: str) -> str:
    """A tenant's events in a minute, without the series that stay at zero."""
    seen = f"increase({series(metric, TENANT, *where)}[{WHOLE_RANGE}] @ end())"
    return f"60 * {per_second(metric, by, TENANT, *where)} and sum by ({by}) ({seen}) > 0"


def share_of_new_turns(mode: str, metric: str, by: str, *where: str, over: str) -> str:
    """A time without turns has no share, which is not the same as a share of zero."""
    part = total(metric, by, TENANT, mode, *where, over=over)
    return f"{part} / ({total('new_turns_total', by, TENANT, mode, over=over)} > 0)"


def fallback_rate(mode: str, by: str, over: str = WHOLE_RANGE) -> str:
    return share_of_new_turns(mode, "new_turns_total", by, FELL_BACK, over=over)


def fallbacks(mode: str) -> str:
    return f"{total('new_turns_total', 'tenant, reason', TENANT, mode, FELL_BACK)} > 0"


def hit_rate(metric: str, by: str, *where: str) -> str:
    hits = per_second(metric, by, 'result="hit"', *where)
    return f"{hits} / ({per_second(metric, by, *where)} > 0)"


def latency(quantile: float, by: str) -> str:
    buckets = per_second("call_duration_seconds_bucket", f"{by}, le", TENANT)
    return f"histogram_quantile({quantile}, {buckets}) >= 0"


def level(function: str, metric: str, by: str, *where: str) -> str:
    return f"{function} by ({by}) ({series(metric, *where)})"
