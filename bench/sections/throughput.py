"""Steps per second with 32 threads at once, and what a step costs the service and Postgres."""

import gc
import statistics
from collections import Counter

import psutil

from bench.report import Table, at_least
from bench.sides import AsyncCalls, Ours, Peer
from bench.timing import Samples, rotated, spread
from tests.support.postgres import sql

THREADS = 32
TURNS = 50
GOAL = 4
FEW_THREADS = 8  # Too few to be batched, which is also so on a replica with time to spare.

_FEW = f"AsyncClient, {FEW_THREADS} threads"


async def run(rig):
    scale = rig.scale
    sides = {
        "AsyncClient": Ours(rig.service, AsyncCalls, by_digest=True),
        _FEW: Ours(rig.service, AsyncCalls, by_digest=True),
        "No rules": Ours(rig.floor("No rules"), AsyncCalls, by_digest=True),
        "Rules alone": Ours(rig.floor("Rules alone"), AsyncCalls, by_digest=True),
        "EncryptedSession": Peer(rig.peers, "EncryptedSession"),
        "EncryptedSession, msgspec": Peer(rig.peers, "EncryptedSession", "msgspec"),
        "SQLAlchemySession, not encrypted": Peer(rig.peers, "SQLAlchemySession"),
    }
    steps = 2 * scale.steps
    rates, samples = {name: [] for name in sides}, {name: Samples() for name in sides}
    costs = {"AsyncClient": Counter(), _FEW: Counter()}
    for number in range(scale.rounds):
        for name in rotated(sides, number):
            side, count = sides[name], scale(FEW_THREADS if name == _FEW else THREADS)
            threads = [side.open(scale(TURNS - scale.steps - 1)) for _ in range(count)]
            await side.run(threads, 1)
            gc.freeze()
            before = _counters(rig)
            result = await side.run(threads, steps)
            if name in costs:
                costs[name].update(_counters(rig) - before)
            rates[name].append(len(result.steps) / result.wall)
            samples[name].rounds.append(result.steps)

    medians = {name: statistics.median(each) for name, each in rates.items()}
    rows = [[n, round(medians[n]), f"±{spread(rates[n]):.0%}", samples[n]] for n in sides]
    ratio = at_least(medians["AsyncClient"] / medians["EncryptedSession"], GOAL)
    yield Table(
        f"{THREADS} threads of {TURNS} turns at once: {ratio} EncryptedSession's rate",
        ["", "Steps/s", "Spread", "A step, ms"],
        rows,
    )
    rows = [
        [cost, *(f"{costs[name][cost] / len(samples[name].ordered):.2f}" for name in costs)]
        for cost in costs["AsyncClient"]
    ]
    yield Table("What one of those steps costs", ["For each step", "Batched", "Not batched"], rows)


def _counters(rig):
    url = rig.service.database_url
    ((wal, stored, backends),) = sql(
        url,
        """SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database()),
            array_agg(pid) FROM pg_stat_activity
        WHERE application_name = 'replaystate' AND datname = current_database()
            OR backend_type IN ('walwriter', 'checkpointer', 'background writer')""",
    )
    return Counter(
        {
            "Service CPU, ms": _cpu_ms(rig.service.process.pid),
            "Postgres CPU, ms": sum(map(_cpu_ms, backends)),
            "Write-ahead log, KB": int(wal) / 1000,
            "Tables and indexes, KB": stored / 1000,
        }
    )


def _cpu_ms(pid):
    times = psutil.Process(pid).cpu_times()
    return (times.user + times.system) * 1000
