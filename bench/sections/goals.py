"""A step, against peers that keep the whole history in the same Postgres."""

import sys

from bench.report import LEGEND, Table, at_least
from bench.rig import PEERS_PYTHON
from bench.sides import AsyncCalls, Floor, Ours, Peer, Rpcs, SyncCalls
from bench.workload import Workload

LENGTHS = (10, 50, 200, 1000)
CLIENT_GOALS = (2, 3, 8, 15)
RPC_GOALS = (1.5, 2, 3, 3)

_KEPT = Workload(keeps_state=True)
# Each name's calls, workload, serialiser and goals.
_OURS = {
    "Client": (SyncCalls, Workload(), "json", CLIENT_GOALS),
    "AsyncClient": (AsyncCalls, Workload(), "json", CLIENT_GOALS),
    "Plain RPCs": (Rpcs, Workload(), "json", RPC_GOALS),
    "Client, msgspec": (SyncCalls, Workload(), "msgspec", CLIENT_GOALS),
    "Plain RPCs, msgspec": (Rpcs, Workload(), "msgspec", RPC_GOALS),
    "Client, history keeps state": (SyncCalls, _KEPT, "json", CLIENT_GOALS),
    "Plain RPCs, history keeps state": (Rpcs, _KEPT, "json", RPC_GOALS),
}
_PEERS = {
    "EncryptedSession": ("EncryptedSession", "json"),
    "EncryptedSession, msgspec": ("EncryptedSession", "msgspec"),
    "SQLAlchemySession, not encrypted": ("SQLAlchemySession", "json"),
    "LangGraph, encrypted": ("LangGraph", "json"),
}
_FLOORS = {
    "Floor for a client": (True, "json", CLIENT_GOALS),
    "Floor for a client, msgspec": (True, "msgspec", CLIENT_GOALS),
    "Floor for plain RPCs": (False, "json", RPC_GOALS),
}
_RIVALS = {"json": "EncryptedSession", "msgspec": "EncryptedSession, msgspec"}


async def run(rig):
    sides = {name: Ours(rig.service, *settings) for name, (*settings, _) in _OURS.items()}
    sides |= {name: Peer(rig.peers, *settings) for name, settings in _PEERS.items()}
    floor = rig.worker(
        [sys.executable, "-m", "bench.workers.floor", rig.postgres.create_database()]
    )
    for name, (resumes, serialiser, _) in _FLOORS.items():
        sides[name] = Floor(floor, serialiser, resumes=resumes)
    results = [await rig.alternate(sides, turns, 20 if turns < 200 else 10) for turns in LENGTHS]
    rows = [[name, *(each[name] for each in results)] for name in sides]
    yield Table(f"A step, {LEGEND}", ["Turns", *LENGTHS], rows)

    rows = []
    for name, (*_, serialiser, goals) in (_OURS | _FLOORS).items():
        ratios = [each[_RIVALS[serialiser]].median / each[name].median for each in results]
        rows.append([name, *map(at_least, ratios, goals)])
    yield Table("EncryptedSession's time over ours", ["Turns", *LENGTHS], rows)

    if rig.plot:
        shown = {name: name for name in reversed(_PEERS)}
        shown |= {f"replaystate: {n}": n for n in ("Plain RPCs", "Client", "Client, msgspec")}
        lines = {label: [each[name].median for each in results] for label, name in shown.items()}
        plotter = rig.worker([PEERS_PYTHON, "-m", "bench.workers.plot"], MPLBACKEND="svg")
        plotter.ask(path=str(rig.plot), lengths=LENGTHS, lines=lines)
