"""The service's peak memory while more threads pass through it than its cache holds."""

import asyncio
import re
from pathlib import Path

from bench.report import Table
from bench.sides import PLAIN, AsyncCalls, Ours, Rpcs
from bench.workload import Thread

BUDGETS_MIB = (64, 256)
ALLOWANCE = 200e6
_MIX = (1000, 200, 200, 50, 50, 50, 50, 10, 10, 10, 10, 10)
_MIXES = 36
_AT_ONCE = 32


def peak_memory(service):
    """The most resident memory that the process has had, in bytes. Needs Linux."""
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


async def run(rig):
    scale = rig.scale
    threads = [Thread(scale(n), scale(n)) for n in _MIX * scale(_MIXES)]
    await _store(rig.service, threads)
    rows = []
    for budget in BUDGETS_MIB:
        with rig.replica("--cache-mib", budget) as replica:
            idle = peak_memory(replica)
            side = Ours(replica, AsyncCalls, by_digest=True)
            for start in [*range(0, len(threads), _AT_ONCE)] * 2:
                await side.run(threads[start : start + _AT_ONCE], 2)
            peak, cached = peak_memory(replica), replica.metric("replaystate_cache_bytes")
        excess = peak - (budget << 20)
        verdict = f"{excess / 1e6:.0f}" + ("" if excess <= ALLOWANCE else " **missed**")
        rows.append([f"{budget} MiB", *(round(n / 1e6) for n in (idle, cached, peak)), verdict])
    yield Table(
        f"Memory in MB: {len(threads)} threads with {sum(each.filled for each in threads):,} "
        f"turns, {_AT_ONCE} at once",
        ["Cache budget", "At start", "Cached at the end", "Peak", "Peak less budget"],
        rows,
    )


async def _store(service, threads):
    """Captures alone, which is quicker than whole steps."""
    rpcs, target = Rpcs(service), PLAIN.target()

    def store(thread):
        for number in range(thread.turns):
            rpcs.capture(thread_id=thread.id, target=target, **PLAIN.reply(number))

    await asyncio.gather(*(asyncio.to_thread(store, thread) for thread in threads))
