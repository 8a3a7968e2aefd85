"""A step on a replica that does not have the thread in its cache."""

import asyncio

from bench.report import LEGEND, Table, at_least
from bench.sections.goals import LENGTHS
from bench.sections.untuned import LongReasoning
from bench.sides import Ours, Peer, Rpcs, Run, SyncCalls
from bench.workload import require

_MISSES = "replaystate_cache_lookups_total"
_CACHE_MIB = 16  # Room for the longest timed thread, but not for all the others.


class Cold(Ours):
    """Before each step, other threads push this one out of the replica's small cache."""

    def __init__(self, replica, calls, warm_service, other_threads):
        super().__init__(replica, calls)
        self._replica = replica
        self._rpcs = Rpcs(warm_service)
        self._other_threads = other_threads
        self.loads = 0

    async def run(self, threads, steps):
        seconds = []
        for _ in range(steps):
            for other in self._other_threads:
                self._replica.inspect(other.id)
            seconds += (await super().run(threads, 1)).steps
            self.loads += len(self._other_threads) + 1
        return Run(seconds, sum(seconds))


async def run(rig):
    service = rig.service
    others = [Rpcs(service).fill(LongReasoning(), 100) for _ in range(5)]
    with rig.replica("--cache-mib", _CACHE_MIB) as replica:
        ours = {
            "Client, cold": Cold(replica, SyncCalls, service, others),
            "Plain RPCs, cold": Cold(replica, Rpcs, service, others),
        }
        sides = ours | {"EncryptedSession": Peer(rig.peers, "EncryptedSession")}
        results = [await rig.alternate(sides, turns, 6) for turns in LENGTHS]
        loads = sum(side.loads for side in ours.values())
        # The service publishes this counter a few times a second.
        await asyncio.sleep(0.6)
        require(replica.metric(_MISSES, result="miss") >= loads, "a cold step found its thread")
    rows = [[name, *(each[name] for each in results)] for name in sides]
    for name in ours:
        ratios = [each["EncryptedSession"].median / each[name].median for each in results]
        rows.append([f"EncryptedSession over {name}", *(at_least(each, 1) for each in ratios)])
    yield Table(f"A cold cache, {LEGEND}", ["Turns", *LENGTHS], rows)
