"""Time and memory from 1,000 to 10,000 turns."""

from collections import defaultdict

import psutil

from bench.report import LEGEND, Table, at_most
from bench.sections.memory import peak_memory
from bench.sides import PLAIN, Echoes, Ours, Rpcs, SyncCalls
from bench.timing import Samples
from bench.workload import EqualCarriers

LENGTHS = (1_000, 10_000)
LINEAR = LENGTHS[1] / LENGTHS[0]
_WORKLOADS = {"Distinct turns": PLAIN, "Equal carriers": EqualCarriers()}


async def run(rig):
    rows = []
    for title, workload in _WORKLOADS.items():
        threads = [Rpcs(rig.service).fill(workload, rig.scale(turns)) for turns in LENGTHS]
        sides = {"Client": SyncCalls, "plain RPCs": Rpcs}
        sides = {name: Ours(rig.service, calls, workload) for name, calls in sides.items()}
        times, peaks = defaultdict(lambda: (Samples(), Samples())), ([], [])
        for _ in range(max(2, rig.scale.rounds // 3)):
            for at, thread in enumerate(threads):
                for name, side in sides.items():
                    await side.run([thread], 1)
                    times[name][at].rounds.append((await side.run([thread], 4)).steps)
                seconds, peak = await _cold_step(rig, workload, thread)
                times["a cold step"][at].rounds.append(seconds)
                peaks[at].append(peak)
        for name, (short, long) in times.items():
            growth = at_most(long.median / short.median, LINEAR)
            rows.append([f"{title}: {name}", short, long, growth])
        short, long = map(max, peaks)
        megabytes = round(short / 1e6), round(long / 1e6)
        rows.append([f"{title}: MB for a cold step", *megabytes, at_most(long / short, LINEAR)])
    floor = {"floor": Echoes(rig.floor("Echo"), "json", resumes=False)}
    short, long = [(await rig.alternate(floor, turns, 2))["floor"] for turns in LENGTHS]
    rows.append(["Echo, as plain RPCs", short, long, at_most(long.median / short.median, LINEAR)])
    yield Table(f"Long threads, {LEGEND}", ["Turns", *LENGTHS, "Growth"], rows)


async def _cold_step(rig, workload, thread):
    """Return its time on a new replica, and how far it raised the replica's memory."""
    with rig.replica() as replica:
        side = Ours(replica, Rpcs, workload)
        await side.run([side.open(1)], 1)  # Connects, and pays for what happens only once.
        before = psutil.Process(replica.process.pid).memory_info().rss
        result = await side.run([thread], 1)
        return result.steps, max(1, peak_memory(replica) - before)
