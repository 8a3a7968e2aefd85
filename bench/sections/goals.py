"""A step, against peers that keep the whole history in the same Postgres."""

from bench.report import LEGEND, Table, at_least
from bench.rig import PEERS_PYTHON
from bench.sides import PLAIN, AsyncCalls, Echoes, Ours, Peer, Rpcs, SyncCalls
from bench.workload import Workload

LENGTHS = (10, 50, 200, 1000)
CLIENT_GOALS = (2, 3, 8, 15)
RPC_GOALS = (1.5, 2, 3, 3)

_KEPT = Workload(keeps_state=True)
# Each name's calls, workload, serialiser and goals.
_OURS = {
    "Client": (SyncCalls, PLAIN, "client", CLIENT_GOALS),
    "AsyncClient": (AsyncCalls, PLAIN, "client", CLIENT_GOALS),
    "Client, history keeps state": (SyncCalls, _KEPT, "client", CLIENT_GOALS),
    "Client, given bytes from json": (SyncCalls, PLAIN, "json", CLIENT_GOALS),
    "Plain RPCs": (Rpcs, PLAIN, "json", RPC_GOALS),
    "Plain RPCs, history keeps state": (Rpcs, _KEPT, "json", RPC_GOALS),
    "Plain RPCs, msgspec": (Rpcs, PLAIN, "msgspec", RPC_GOALS),
}
_PEERS = {
    "EncryptedSession": ("EncryptedSession", "json"),
    "EncryptedSession, msgspec": ("EncryptedSession", "msgspec"),
    "SQLAlchemySession, not encrypted": ("SQLAlchemySession", "json"),
    "LangGraph, encrypted": ("LangGraph", "json"),
}
_ECHOES = {
    "Echo, as a client": (True, "msgspec", CLIENT_GOALS),
    "Echo, as plain RPCs": (False, "json", RPC_GOALS),
}
_FLOORS = {
    f"{floor}, {way}": (floor, *_OURS[side])
    for floor in ("No rules", "Rules alone")
    for way, side in (("through Client", "Client"), ("as plain RPCs", "Plain RPCs"))
}


async def run(rig):
    sides = {name: Ours(rig.service, *how, by_digest=True) for name, (*how, _) in _OURS.items()}
    sides |= {name: Peer(rig.peers, *settings) for name, settings in _PEERS.items()}
    for name, (resumes, serialiser, _) in _ECHOES.items():
        sides[name] = Echoes(rig.floor("Echo"), serialiser, resumes=resumes)
    for name, (floor, *how, _) in _FLOORS.items():
        sides[name] = Ours(rig.floor(floor), *how, by_digest=True)
    results = [await rig.alternate(sides, turns, 20 if turns < 200 else 10) for turns in LENGTHS]
    rows = [[name, *(each[name] for each in results)] for name in sides]
    yield Table(f"A step, {LEGEND}", ["Turns", *LENGTHS], rows)

    judged = _OURS | _ECHOES | _FLOORS
    fast = {name: how for name, how in judged.items() if how[-2] != "json"}
    for rival, ours in (("EncryptedSession", judged), ("EncryptedSession, msgspec", fast)):
        rows = []
        for name, (*_, goals) in ours.items():
            ratios = [each[rival].median / each[name].median for each in results]
            rows.append([name, *map(at_least, ratios, goals)])
        yield Table(f"{rival}: its time over ours", ["Turns", *LENGTHS], rows)

    if rig.plot:
        shown = {name: name for name in reversed(_PEERS)}
        shown |= {f"replaystate: {name}": name for name in ("Plain RPCs", "Client")}
        lines = {label: [each[name].median for each in results] for label, name in shown.items()}
        plotter = rig.worker([PEERS_PYTHON, "-m", "bench.workers.plot"], MPLBACKEND="svg")
        plotter.ask(path=str(rig.plot), lengths=LENGTHS, lines=lines)
