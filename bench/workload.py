"""The conversations that are timed, and what each step must produce.

A turn has 2 KB of opaque state, 300 B of readable reasoning, a 200 B call and a 1.5 KB result.
"""

import base64
import functools
import random
import string
import uuid
from dataclasses import dataclass, field, replace

import msgspec

from bench.streams import token_events
from tests.support.conversations import OPENAI, Answer, Call, Provider, Result

_WORDS = [
    "".join(random.Random(seed).choices(string.ascii_lowercase, k=2 + seed % 8))
    for seed in range(2000)
]


class WrongOutputError(Exception):
    """A side did not do the job, so its time means nothing."""


def require(condition, problem):
    if not condition:
        raise WrongOutputError(problem)


def prose(seed, length, words=_WORDS):
    return " ".join(random.Random(seed).choices(words, k=length // 2))[:length].strip()


@dataclass
class Thread:
    """It had `filled` turns before any step was timed, and has `turns` now."""

    filled: int
    turns: int
    id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def at(self, turns):
        return replace(self, turns=turns)


@dataclass(frozen=True)
class Workload:
    """A tool loop. Unless it `keeps_state`, the application's history holds no state."""

    provider: Provider = OPENAI
    keeps_state: bool = False
    streamed: bool = False

    def answer(self, number):
        noise = random.Random(number)
        call = Call(f"call_{noise.randbytes(12).hex()}", "look_up", {"q": prose(f"q{number}", 190)})
        blob = base64.b64encode(noise.randbytes(1536)).decode()
        return Answer(number, "", (call,), prose(f"thought{number}", 300), blob)

    def results(self, answer):
        return [Result(call, prose(f"result{answer.number}", 1500)) for call in answer.calls]

    def opening(self):
        return self.provider.items("Find out what happened, and use the tools.")

    @functools.cache  # noqa: B019 (there are few workloads, and their turns are slow to make)
    def turn(self, number, with_state):
        """The items that one answer and its results add to the history."""
        answer = self.answer(number)
        return self.provider.items(answer if with_state else answer.bare, *self.results(answer))

    @functools.cache  # noqa: B019
    def reply(self, number):
        """What the provider sent, as arguments for Capture."""
        answer, encode = self.answer(number), msgspec.json.encode
        if self.streamed:
            return {"events": [encode(each) for each in token_events(self.provider, answer)]}
        return {"response": encode(self.provider.response(answer))}

    def history(self, numbers, with_state):
        return [item for number in numbers for item in self.turn(number, with_state)]

    def body(self, history):
        return self.provider.settings() | {self.provider.history_key: self.opening() + history}

    def compose(self, thread, with_state):
        return self.body(self.history(range(thread.turns), with_state))

    def target(self):
        return self.provider.target

    def request(self, thread):
        """What the application sends on the thread's next step."""
        return self.compose(thread, self.keeps_state)

    def inputs(self, thread, steps):
        """The request and the provider's reply for each of the thread's next steps."""
        lengths = range(thread.turns, thread.turns + steps)
        return [(self.request(thread.at(turns)), self.reply(turns)) for turns in lengths]

    def expected(self, thread):
        """What the provider must get."""
        return self.compose(thread, True)


class EqualCarriers(Workload):
    """Polling: every turn has the same call, call id and result, and no item ids."""

    def answer(self, number):
        return super().answer(number).but(number=None, calls=(Call("call_0", "poll"),))


class Demoted(Workload):
    """The thread was filled on another account, so all of that reasoning turns into text."""

    def target(self):
        return self.provider.but(account="other").target

    def expected(self, thread):
        demoted = [item for number in range(thread.filled) for item in self._demoted(number)]
        return self.body(demoted + self.history(range(thread.filled, thread.turns), True))

    @functools.cache  # noqa: B019
    def _demoted(self, number):
        answer = self.answer(number)
        text = {"type": "message", "role": "assistant", "content": answer.thought + "\n\n"}
        return [text, *self.provider.items(answer.plain, *self.results(answer))]
