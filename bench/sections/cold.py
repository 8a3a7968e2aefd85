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
    scale = rig.scale
    rounds = max(2, scale.rounds // 2)
    peer = Peer(rig.peers, _PEER)
    servers = {"Cold": rig.service}
    servers |= {f"{name}, cold": rig.floor(name) for name in ("No rules", "Rules alone")}

    async def open_threads(side):
        """A round adds two turns to each. The first step gives a client points that will miss."""
        threads = {}
        for turns in LENGTHS:
            first = max(1, scale(turns) - rounds - 1)
            threads[turns] = [side.open(first) for _ in range(scale.steps)]
            await _step_each(side, threads[turns])
        return threads

    ours = {}
    for title, server in servers.items():
        client = Ours(server, SyncCalls, by_digest=True)
        threads = await open_threads(client)
        ours[f"{title}: Client"] = server, client, threads
        ours[f"{title}: plain RPCs"] = server, Ours(server, Rpcs, by_digest=True), threads
    peer_threads = await open_threads(peer)
    gc.freeze()

    samples = defaultdict(Samples)
    for name, (server, side, threads) in [*ours.items()] * rounds:
        server.restart()
        await side.run([side.open(1)], scale(_WARM_UP_STEPS))
        for turns in LENGTHS:
            samples[name, turns].rounds.append(await _step_each(side, threads[turns]))
            if server is rig.service:
                samples[_PEER, turns].rounds.append(await _step_each(peer, peer_threads[turns]))
        if server is rig.service:
            wait_until(lambda: _misses(rig.service) > len(LENGTHS) * scale.steps, 5)

    rows = [[name, *(samples[name, turns] for turns in LENGTHS)] for name in (*ours, _PEER)]
    yield Table(f"A cold cache, {LEGEND}", ["Turns", *LENGTHS], rows)
    rows = [
        [name, *(at_least(samples[_PEER, n].median / samples[name, n].median, 1) for n in LENGTHS)]
        for name in ours
    ]
    yield Table(f"{_PEER}'s time over ours", ["Turns", *LENGTHS], rows)


async def _step_each(side, threads):
    return [(await side.run([thread], 1)).steps[0] for thread in threads]


def _misses(service):
    return service.metric("replaystate_cache_lookups_total", result="miss")
