"""Conversations of other shapes than the one that the service was tuned on."""

import base64
import functools
import random

from bench.report import LEGEND, Table
from bench.sides import PLAIN, Ours, SyncCalls
from bench.workload import Workload, prose
from tests.support.conversations import BINDING_CLAUDE, Result

LENGTHS = (10, 200)
_FOREIGN_WORDS = ["größe", "данные", "結果を確認", "🙂", '"quoted"', "line\nbreak", "C:\\dir"]


class NonAscii(Workload):
    def results(self, answer):
        return [Result(answer.calls[0], prose(answer.number, 1000, _FOREIGN_WORDS))]


class ParallelCalls(Workload):
    def answer(self, number):
        answer = super().answer(number)
        (call,) = answer.calls
        return answer.but(calls=tuple(call.but(id=f"{call.id}{n}") for n in range(8)))


class LongReasoning(Workload):
    def answer(self, number):
        answer = super().answer(number)
        return answer.but(thought=prose(number, 8_000), blob=answer.blob * 16)


class Image(Workload):
    @functools.cache  # noqa: B019
    def opening(self):
        data = base64.b64encode(random.Random(0).randbytes(1_500_000)).decode()
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
        return [{"role": "user", "content": [image]}]


class ManyTools(Workload):
    """The tools follow the history, as most SDKs write them, so they travel on every step."""

    def compose(self, thread, with_state):
        return super().compose(thread, with_state) | {"tools": self._tools()}

    @functools.cache  # noqa: B019
    def _tools(self):
        fields = {f"field{n}": {"type": "string", "description": prose(n, 60)} for n in range(6)}
        tool = {"type": "function", "parameters": {"type": "object", "properties": fields}}
        return [tool | {"name": f"tool{n}", "description": prose(n, 200)} for n in range(100)]


class MovingCacheMarker(Workload):
    def compose(self, thread, with_state):
        request = super().compose(thread, with_state)
        if thread.turns:
            last = request["messages"][-1]
            marked = last["content"][0] | {"cache_control": {"type": "ephemeral"}}
            request["messages"][-1] = last | {"content": [marked]}
        return request


class SlidingWindow(Workload):
    """The oldest turn leaves on each step, so no prefix is ever seen twice."""

    def compose(self, thread, with_state):
        return self.body(self.history(range(thread.turns)[-thread.filled :], with_state))


class ChangingInstructions(Workload):
    """A clock in the instructions changes the first bytes of every request."""

    def compose(self, thread, with_state):
        return {"instructions": f"It is step {thread.turns}."} | super().compose(thread, with_state)


_WORKLOADS = {
    "The tuned workload": PLAIN,
    "Results with non-ASCII text and escapes": NonAscii(),
    "8 parallel calls in each turn": ParallelCalls(),
    "40 KB of reasoning in each turn": LongReasoning(),
    "A 2 MB image in the first message": Image(),
    "100 tools, 90 KB": ManyTools(),
    "Claude with a moving cache marker": MovingCacheMarker(BINDING_CLAUDE),
    "A sliding window": SlidingWindow(),
    "Instructions that change on each step": ChangingInstructions(),
}


async def run(rig):
    sides = {name: Ours(rig.service, SyncCalls, each) for name, each in _WORKLOADS.items()}
    results = [await rig.alternate(sides, turns, 4) for turns in LENGTHS]
    rows = [[name, *(each[name] for each in results)] for name in sides]
    yield Table(f"Other conversations, through Client, {LEGEND}", ["Turns", *LENGTHS], rows)
