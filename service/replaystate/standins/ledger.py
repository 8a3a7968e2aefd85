"""Everything that one stand-in has answered."""

import base64
import random
from collections import defaultdict
from dataclasses import dataclass

from replaystate.standins.conversation import Block, Json, ToolCall, Turn

Carrier = tuple[str, tuple[tuple[str, str], ...]]


@dataclass(frozen=True)
class Place:
    """Where in a conversation some state was minted, or comes back."""

    prefix: int  # A digest of the preamble and all public content before it.
    earlier: tuple[int, ...]  # A digest of each part of that prefix.
    previous: str | None  # The token of the last state before it.
    in_open_turn: bool


@dataclass(frozen=True, eq=False)
class Answer:
    """One answer, and what its state is bound to."""

    id: str
    wire: str
    account: str
    model: str
    text: str
    calls: tuple[ToolCall, ...]
    reasoning: str
    token: str | None  # The state as issued: a signature, ciphertext or plain reasoning.
    place: Place


@dataclass(frozen=True)
class Issued:
    """A Responses item, or a whole response, that has an id."""

    item: Json  # Empty unless it is stored.
    account: str
    stored: bool
    end_user: str | None
    token: str
    reasoning: str | None  # The id of the reasoning item that it needs.
    follower: str | None  # The id of the item that must come next.


class Ledger:
    """Finds an answer by its state or, where the state is missing, by its public content."""

    def __init__(self, seed: int | None) -> None:
        self._random = random.Random(seed)
        self.by_token: dict[str, Answer] = {}
        self.items: dict[str, Issued] = {}
        self._by_carrier: dict[Carrier, list[Answer]] = defaultdict(list)
        self._by_cue: dict[tuple[Carrier, Block | None], list[Answer]] = defaultdict(list)
        self._by_call_id: dict[str, Answer] = {}
        self._thoughts: set[str] = set()

    def new_id(self) -> str:
        return self._random.randbytes(12).hex()

    def new_secret(self) -> str:
        return base64.b64encode(self._random.randbytes(190)).decode()

    def add(self, answer: Answer, cue: Block | None) -> None:
        """`cue` is the last block of the request, which tells equal answers apart."""
        if answer.token:
            self.by_token[answer.token] = answer
        self._thoughts.update(filter(None, answer.reasoning.split("\n\n")))
        carrier = self._carrier([answer.text], answer.calls)
        self._by_carrier[carrier].append(answer)
        self._by_cue[carrier, cue].append(answer)
        self._by_call_id.update((call.id, answer) for call in answer.calls if call.id)

    def origins(self, turn: Turn, cue: Block | None) -> list[Answer]:
        """The answers that `turn` could be, unchanged."""
        calls = turn.calls
        if calls and (answer := self._by_call_id.get(calls[0].id)):
            return [answer] if self.carries(turn, answer) else []
        for carrier in self._carrier(turn.texts, calls), self._carrier(turn.texts, []):
            alike = self._by_carrier.get(carrier, [])
            found = alike if len(alike) == 1 else self._by_cue.get((carrier, cue), [])
            if found:
                return [answer for answer in found if self.carries(turn, answer)]
        return []

    def carries(self, turn: Turn, answer: Answer) -> bool:
        """Whether `turn` is `answer`, unchanged. A client may add calls after a text answer."""
        calls = turn.calls if answer.calls else []
        if self._carrier(turn.texts, calls) != self._carrier([answer.text], answer.calls):
            return False
        pairs = zip(answer.calls, calls, strict=True)
        return all(issued.id in ("", sent.id) for issued, sent in pairs)

    def _carrier(self, texts: list[str], calls: list[ToolCall] | tuple[ToolCall, ...]) -> Carrier:
        # Reasoning that was turned into text must not hide its turn from the count.
        paragraphs = (paragraph for text in texts for paragraph in text.split("\n\n"))
        text = "".join(paragraph for paragraph in paragraphs if paragraph not in self._thoughts)
        return text, tuple((call.name, call.arguments) for call in calls)
