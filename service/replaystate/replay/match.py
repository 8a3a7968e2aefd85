"""Decides which captured turn, if any, a message in a request is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from replaystate.replay import derived
from replaystate.replay.carrier import (
    call_mark,
    carrier_of,
    is_counter,
    issued_calls,
    layout_of,
    tools_of,
)
from replaystate.replay.context import Context
from replaystate.replay.errors import CorruptState
from replaystate.replay.index import STATEFUL, Lookup
from replaystate.replay.records import Turn, Twin
from replaystate.wires import digests
from replaystate.wires.base import Wire
from replaystate.wires.message import Kind, Message
from replaystate.wires.state import IN_CALL_ID

_TELLING_LENGTH = 40  # Shorter reasoning could be anyone's, so it does not identify a changed turn.


class Fit(Enum):
    EXACT = auto()
    CHANGED = auto()  # It is that turn, with another carrier.
    REPEATED = auto()  # It holds ids or state of a turn that the request has shown already.
    AMBIGUOUS = auto()
    NONE = auto()


class Sighting:
    """A message, without any demoted reasoning at its head, and what could identify it."""

    __slots__ = ("call_ids", "calls", "carrier", "demoted", "message")

    def __init__(self, message: Message, demoted: bytes = b"") -> None:
        self.message = message
        self.demoted = demoted
        self.carrier = carrier_of(message.parts)
        self.calls = issued_calls(message.parts)
        self.call_ids = [call_mark(call.call_id) for call in self.calls]

    def unique_call_ids(self) -> Iterator[bytes]:
        for call, mark in zip(self.calls, self.call_ids, strict=True):
            if mark and not is_counter(call.call_id):
                yield mark

    def item_ids(self) -> Iterator[bytes]:
        for part in self.message.parts:
            if part.item_id and part.kind is not Kind.COMPACTION:
                yield digests.of_id(part.item_id)

    def state_marks(self) -> Iterator[bytes]:
        yield from self.message.opaque
        yield from (piece.id for piece in self.message.pieces if piece.id)

    def keeps_ids(self, turn: Turn) -> bool:
        """A client may add or drop a call id, but not replace one."""
        pairs = zip(self.call_ids, turn.call_ids, strict=False)
        return self.call_ids == turn.call_ids or all(a == b or not (a and b) for a, b in pairs)


@dataclass(slots=True)
class Match:
    fit: Fit
    seen: Sighting
    turn: Turn | None = None

    @property
    def stateful_turn(self) -> Turn | None:
        """The captured turn, if it has state and this is its place in the request."""
        return (
            self.turn if self.turn and self.turn.pieces and self.fit is not Fit.REPEATED else None
        )


class Matcher:
    """Uses only a message and what precedes it, so a history's matches never depend on its end."""

    def __init__(self, wire: Wire, lookup: Lookup) -> None:
        self._wire = wire
        self._lookup = lookup
        self.taken: dict[tuple[Fit, Turn], None] = {}  # An ordered set, which the fold rewinds.

    def exact(self, message: Message, context: Context) -> Match | None:
        """The match by carrier: exact, or changed in its ids alone, or ambiguous."""
        match = self._by_carrier(Sighting(message), context)
        if match is None or match.fit is Fit.AMBIGUOUS:
            for mark, length in self.demoted_heads(message):
                rest = Sighting(derived.without_head(self._wire, message, length), mark)
                other = self._by_carrier(rest, context)
                if other and (other.turn.reasoning == mark if other.turn else match is None):
                    return other
        return match

    def inexact(self, message: Message, context: Context) -> Match:
        """For a message whose carrier no captured turn has."""
        seen = Sighting(message)
        turn = self._by_marks(seen, context)
        heads = self.demoted_heads(message)
        for mark, length in heads:
            owner = turn or (self._lookup.only(mark) if length > _TELLING_LENGTH else None)
            rest = Sighting(derived.without_head(self._wire, message, length), mark)
            if owner and owner.reasoning == mark and rest.carrier and self._is_new(owner):
                return Match(Fit.CHANGED, rest, owner)
        if turn is None:
            return Match(Fit.NONE, seen)
        return Match(Fit.CHANGED if self._is_new(turn) else Fit.REPEATED, seen, turn)

    def referenced(self, message: Message) -> Match:
        """For items that stand for stored ones: there is no text to compare, only ids."""
        seen = Sighting(message)
        turn = next(filter(None, map(self._lookup.only, seen.item_ids())), None)
        if turn is None:
            return Match(Fit.NONE, seen)
        return Match(Fit.EXACT if self._is_new(turn) else Fit.REPEATED, seen, turn)

    def accept(self, match: Match, context: Context) -> None:
        if match.turn:
            self.taken[match.fit, match.turn] = None
        if match.turn and match.fit is Fit.EXACT:
            context.add_matched(match.turn)
        else:
            context.add_unmatched(match.seen.carrier, match.seen.call_ids)

    def demoted_heads(self, message: Message) -> list[tuple[bytes, int]]:
        """Longest first."""
        return [head for head in derived.heads(message) if self._lookup.has(head[0])][::-1]

    def _by_carrier(self, seen: Sighting, context: Context) -> Match | None:
        lookup, carrier = self._lookup, seen.carrier
        if not carrier:
            return None
        if turn := self._proven(seen):
            return self._found(seen, turn)
        if not lookup.has(carrier):
            if lookup.is_damaged(carrier):
                raise CorruptState
            return None
        unknown = self._holds_unknown_state(seen)
        if not unknown and (mark := seen.demoted or derived.inline_mark(seen.message)):
            turn = lookup.only(carrier + mark)
            if turn and self._fits(seen, turn):
                return self._found(seen, turn)
        renamed = None
        keys = [carrier + context.chain] + [carrier + b"link" + context.link] * (not unknown)
        for key in keys:
            free = [turn for turn in lookup.all(key) if self._is_free(turn)]
            if fitting := [turn for turn in free if seen.keeps_ids(turn)]:
                turn = _first_answer(fitting, seen, context)
                return self._found(seen, turn) if turn else self._refused(seen)
            renamed = renamed or (free and _first_answer(free, seen, context))
        if lookup.is_damaged(carrier):
            raise CorruptState
        if unknown:
            return None
        return self._lone(seen, renamed or None)

    def _proven(self, seen: Sighting) -> Turn | None:
        for mark in seen.state_marks():
            if (turn := self._lookup.only(mark)) and self._fits(seen, turn):
                return turn
        for mark in seen.item_ids():
            if (turn := self._lookup.only(mark)) and self._fits(seen, turn):
                return turn
        for mark in seen.unique_call_ids():
            turn = self._lookup.only(mark)
            if turn and self._fits(seen, turn) and turn.twin is not Twin.SAME_CALL_IDS:
                return turn
        return None

    def _lone(self, seen: Sighting, renamed: Turn | None) -> Match | None:
        """Nothing before the message says which turn it is, so it must have no rival."""
        lookup = self._lookup
        if any(seen.call_ids):
            turn = lookup.only(seen.carrier + b"".join(seen.call_ids))
            if turn and self._is_new(turn) and turn.twin is not Twin.SAME_CALL_IDS:
                return self._found(seen, turn)
        for mark in (*seen.item_ids(), *seen.unique_call_ids()):
            if (owner := lookup.only(mark)) and owner.carrier != seen.carrier:
                return None  # An edit made that turn look like another.
        readable = seen.demoted or derived.inline_mark(seen.message)
        marks = [*seen.state_marks(), *([seen.carrier + readable] if readable else [])]
        owners = filter(None, map(lookup.only, marks))
        renamed = next((turn for turn in owners if turn.carrier == seen.carrier), renamed)
        turn = renamed or lookup.only(seen.carrier)
        if turn is None or not (
            self._is_free(turn) if renamed else self._is_new(turn) and not turn.twin
        ):
            return self._refused(seen)
        if seen.keeps_ids(turn):
            return self._found(seen, turn)
        return Match(Fit.CHANGED if self._is_new(turn) else Fit.REPEATED, seen, turn)

    def _by_marks(self, seen: Sighting, context: Context) -> Turn | None:
        lookup = self._lookup
        marks = (*seen.unique_call_ids(), *seen.item_ids(), *seen.state_marks())
        if turn := next(filter(None, map(lookup.only, marks)), None):
            return turn
        if self._holds_unknown_state(seen) or self._holds_unknown_reasoning(seen):
            return None
        for mark in filter(None, seen.call_ids):  # Only counters are left, which need support.
            if turn := lookup.only(mark + context.link):
                return turn
            turn = lookup.only(mark)
            if (
                turn
                and not turn.asked
                and turn.tools == tools_of(seen.calls)
                and self._is_new(turn)
            ):
                return turn
        if seen.carrier and (mark := derived.inline_mark(seen.message)):
            turn = lookup.only(mark)
            return turn if turn and self._is_new(turn) else None
        return None

    def _found(self, seen: Sighting, turn: Turn) -> Match:
        moved = turn.origin.wire == self._wire.name and layout_of(seen.message.parts) != turn.layout
        return Match(Fit.CHANGED if moved else Fit.EXACT, seen, turn)

    def _refused(self, seen: Sighting) -> Match | None:
        if self._holds_unknown_state(seen) or self._holds_unknown_reasoning(seen):
            return None
        return Match(Fit.AMBIGUOUS, seen) if self._lookup.has(seen.carrier + STATEFUL) else None

    def _holds_unknown_reasoning(self, seen: Sighting) -> bool:
        message = seen.message
        mark = derived.inline_mark(message) if not message.opaque else b""
        return bool(mark) and not self._lookup.has(mark)

    def _holds_unknown_state(self, seen: Sighting) -> bool:
        """A signature in a call id does not count, since clients mangle ids."""
        message = seen.message
        is_opaque = any(piece.opaque and piece.path != IN_CALL_ID for piece in message.pieces)
        return is_opaque and not any(map(self._lookup.has, message.opaque))

    def _fits(self, seen: Sighting, turn: Turn) -> bool:
        return turn.carrier == seen.carrier and self._is_free(turn) and seen.keeps_ids(turn)

    def _is_free(self, turn: Turn) -> bool:
        return (Fit.EXACT, turn) not in self.taken

    def _is_new(self, turn: Turn) -> bool:
        return self._is_free(turn) and (Fit.CHANGED, turn) not in self.taken


def _first_answer(turns: Sequence[Turn], seen: Sighting, context: Context) -> Turn | None:
    """Of equal answers to one request and target, the first. None if the requests differ."""
    if len(turns) == 1:
        return turns[0]
    setting, link, reasoning = context.setting, context.link, seen.demoted
    tests: tuple[Callable[[Turn], bool], ...] = (
        lambda turn: bool(reasoning) and turn.reasoning == reasoning,
        lambda turn: turn.asked is not None and turn.asked.setting == setting,
        lambda turn: turn.asked is not None and turn.asked.link == link,
    )
    for test in tests:
        turns = list(filter(test, turns)) or turns
    requests = {(t.origin, t.asked.setting, t.asked.chain) for t in turns if t.asked}
    return turns[0] if len(requests) == 1 else None
