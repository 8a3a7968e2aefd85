"""One tenant floods a replica while another goes about its work."""

import statistics
import time

import pytest

from tests.safety.conversation import Conversation
from tests.safety.flood import flood
from tests.safety.support import (
    MIB,
    PeakMemory,
    admin,
    allowed_for_cache,
    allowed_for_tenant,
    sized,
)
from tests.support.conversations import CLAUDE
from tests.support.service import Service

SECONDS = sized(quick=1, soak=15)
CACHE_MIB = IN_FLIGHT_MIB = sized(quick=16, soak=256)


def time_steps(service):
    """Work for `SECONDS` with every reply checked. Return each step's time in milliseconds."""
    times, end = [], time.monotonic() + SECONDS
    conversation = Conversation(CLAUDE)
    while time.monotonic() < end or len(times) < 2:
        if len(conversation.answers) == 10:
            conversation = Conversation(CLAUDE)
        started = time.perf_counter()
        conversation.step(service)
        times.append(1000 * (time.perf_counter() - started))
        time.sleep(0.005)
    return times


def summary(times):
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    middle = f"steps {len(times)}, p50 {cuts[49]:.1f} ms"
    return f"({middle}, p99 {cuts[98]:.1f} ms, worst {max(times):.0f} ms)"


@pytest.mark.parametrize(
    ("shape", "callers", "mib"),
    sized(
        quick=[("turns", 4, 1), ("document", 64, 6)],
        soak=[("turns", 64, 4), ("document", 64, 48)],
    ),
)
def test_a_flood_fails_no_other_tenants_call(database_url, report, shape, callers, mib):
    limits = ["--cache-mib", CACHE_MIB, "--tenant-max-in-flight-mib", IN_FLIGHT_MIB]
    with Service(*limits, database_url=database_url) as service:
        token = admin(service)("tenant", "create", "loud")
        alone = time_steps(service)
        with (
            PeakMemory(service) as memory,
            flood(service.address, token, callers=callers, size=mib * MIB, shape=shape) as codes,
        ):
            flooded = time_steps(service)
        report(alone=summary(alone), flooded=summary(flooded), grown_mib=memory.grown_mib, **codes)
        assert codes["OK"] and set(codes) <= {"OK", "RESOURCE_EXHAUSTED", "DEADLINE_EXCEEDED"}
        assert service.metric("replaystate_errors_total", tenant="default") == 0
        allowed = allowed_for_cache(CACHE_MIB) + allowed_for_tenant(IN_FLIGHT_MIB, callers, mib)
        assert memory.grown_mib < allowed
