"""Every wire, whole and streamed, demotion and the prefix check, against plain Responses."""

from bench.report import LEGEND, Table, at_most
from bench.sides import Ours, Rpcs, SyncCalls
from bench.workload import Demoted, Workload
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    BINDING_CLAUDE,
    CLAUDE,
    GEMINI,
    OPENAI,
    OPENROUTER,
)

LENGTHS = (10, 200, 1000)
GOAL = 2

_WIRES = {
    "Responses": OPENAI,
    "Chat": OPENROUTER,
    "Anthropic": CLAUDE,
    "Gemini": GEMINI,
    "Converse": BEDROCK_CLAUDE,
}
_WORKLOADS = {
    **{name: Workload(provider) for name, provider in _WIRES.items()},
    **{f"{name}, streamed": Workload(each, streamed=True) for name, each in _WIRES.items()},
    "Responses, all demoted": Demoted(),
    "Anthropic, prefix checked": Workload(BINDING_CLAUDE),
}


async def run(rig):
    for title, calls in (("Client", SyncCalls), ("Plain RPCs", Rpcs)):
        sides = {name: Ours(rig.service, calls, each) for name, each in _WORKLOADS.items()}
        results = [await rig.alternate(sides, turns, 6) for turns in LENGTHS]
        rows = []
        for name in sides:
            worst = max(each[name].median / each["Responses"].median for each in results)
            rows.append([name, *(each[name] for each in results), at_most(worst, GOAL)])
        head = ["Turns", *LENGTHS, "Over Responses, at worst"]
        yield Table(f"Wires and features through {title}, {LEGEND}", head, rows)
