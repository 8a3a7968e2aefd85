"""Time and memory from 1,000 to 10,000 turns."""

import psutil

from bench.report import LEGEND, Table, at_most
from bench.sections.memory import peak_memory
from bench.sides import PLAIN, Ours, Rpcs, SyncCalls
from bench.timing import Samples
from bench.workload import EqualCarriers

LENGTHS = (1_000, 10_000)
_WORKLOADS = {"Distinct turns": PLAIN, "Equal carriers": EqualCarriers()}
_COLD_REPLICAS = 3


async def run(rig):
    rows = []
    for name, workload in _WORKLOADS.items():
        short, long = [await _measure(rig, workload, rig.scale(turns)) for turns in LENGTHS]
        for what in short:
            low, high = short[what], long[what]
            if isinstance(low, Samples):
                ratio = high.median / low.median
            else:
                ratio, low, high = high / low, f"{low / 1e6:.1f}", f"{high / 1e6:.1f}"
            rows.append([f"{name}: {what}", low, high, at_most(ratio, LENGTHS[1] / LENGTHS[0])])
    yield Table(f"Long threads, {LEGEND}", ["Turns", *LENGTHS, "Growth"], rows)


async def _measure(rig, workload, turns):
    service, results = rig.service, {}
    thread = Rpcs(service).fill(workload, turns)
    for name, calls in (("Client", SyncCalls), ("plain RPCs", Rpcs)):
        side = Ours(service, calls, workload)
        await side.run([thread], 1)
        results[name] = Samples([(await side.run([thread], 5)).steps for _ in range(3)])

    cold, peaks = Samples(), []
    for _ in range(min(_COLD_REPLICAS, rig.scale.rounds)):
        with rig.replica() as replica:
            side = Ours(replica, Rpcs, workload)
            await side.run([side.open(1)], 1)  # Connects, and pays for what happens only once.
            before = psutil.Process(replica.process.pid).memory_info().rss
            cold.rounds.append((await side.run([thread], 1)).steps)
            peaks.append(max(1, peak_memory(replica) - before))
    return results | {"a cold step": cold, "its peak memory, MB": max(peaks)}
