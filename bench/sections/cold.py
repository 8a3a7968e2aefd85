"""A thread's first step on a replica that has just restarted."""

import gc
from collections import defaultdict

from bench.report import LEGEND, Table, at_least
from bench.sections.goals import LENGTHS
from bench.sides import Ours, Peer, Rpcs, SyncCalls
from bench.timing import Samples
from tests.support.service import wait_until

_PEER = "EncryptedSession"
_WARM_UP_STEPS = 20


async def run(rig):
    scale, service = rig.scale, rig.service
    rounds = max(2, scale.rounds // 2)
    peer = Peer(rig.peers, _PEER)
    ours = {
        "Client, cold": Ours(service, SyncCalls, serialiser="client"),
        "Plain RPCs, cold": Ours(service, Rpcs),
    }

    def open_threads(side):
        # Each round adds two turns, so the timed lengths centre on the stated ones.
        first = {turns: max(1, scale(turns) - rounds - 1) for turns in LENGTHS}
        return {turns: [side.open(first[turns]) for _ in range(scale.steps)] for turns in LENGTHS}

    async def step_each(side, threads):
        return [(await side.run([thread], 1)).steps[0] for thread in threads]

    client = ours["Client, cold"]
    our_threads, peer_threads = open_threads(client), open_threads(peer)
    for turns in LENGTHS:  # The client now holds resume points, which will miss.
        await step_each(client, our_threads[turns])
        await step_each(peer, peer_threads[turns])
    gc.freeze()

    samples = defaultdict(Samples)
    for name, side in [*ours.items()] * rounds:
        service.restart()
        await side.run([side.open(1)], scale(_WARM_UP_STEPS))
        for turns in LENGTHS:
            samples[name, turns].rounds.append(await step_each(side, our_threads[turns]))
            samples[_PEER, turns].rounds.append(await step_each(peer, peer_threads[turns]))
        wait_until(lambda: _misses(service) > len(LENGTHS) * scale.steps, 5)

    rows = [[name, *(samples[name, turns] for turns in LENGTHS)] for name in (*ours, _PEER)]
    for name in ours:
        ratios = [samples[_PEER, turns].median / samples[name, turns].median for turns in LENGTHS]
        rows.append([f"{_PEER} over {name}", *(at_least(each, 1) for each in ratios)])
    yield Table(f"A cold cache, {LEGEND}", ["Turns", *LENGTHS], rows)


def _misses(service):
    return service.metric("replaystate_cache_lookups_total", result="miss")
