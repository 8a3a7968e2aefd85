"""Decides which captured turn, if any, a message in a request is."""

from collections.abc import Callable, Sequence
from itertools import chain

from replaystate.replay.errors import CorruptState
from replaystate.replay.matching import demotion, keys
from replaystate.replay.matching.carrier import layout_of, tools_of
from replaystate.replay.matching.context import Context
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.sighting import Fit, Match, Sighting
from replaystate.replay.records import Turn, Twin
from replaystate.wires.base import Wire
from replaystate.wires.message import Message

_TELLING_LENGTH = 40  # Shorter reasoning could be anyone's, so it does not identify a changed turn.


class Matcher:
    """Uses only a message and what precedes it, so a history's matches never depend on its end.

    Of the turns with a message's carrier, the first kind of evidence that names one decides: its
    state or item ids, its unique call ids, its reasoning, the whole conversation before it, the
    link, and last of all having no rival.
    """

    def __init__(self, wire: Wire, lookup: Lookup) -> None:
        self._wire = wire
        self._lookup = lookup
        self.taken: dict[tuple[Fit, Turn], None] = {}  # An ordered set, which the fold rewinds.

    def exact(self, seen: Sighting, context: Context) -> Match | None:
        """The match by carrier: exact, or changed in its ids alone, or ambiguous."""
        match, message = self._by_carrier(seen, context), seen.message
        if match is None or match.fit == "ambiguous":
            for key, length in self.demoted_heads(message):
                rest = Sighting(demotion.without_head(self._wire, message, length), key)
                other = self._by_carrier(rest, context)
                if other and other.turn and other.turn.reasoning == key:
                    return other
                if other and other.turn is None and match is None:
                    return other
        return match

    def inexact(self, message: Message, context: Context) -> Match:
        """For a message whose carrier no captured turn has."""
        seen = Sighting(message)
        turn = self._by_ids(seen, context)
        for key, length in self.demoted_heads(message):
            owner = turn or (self._lookup.only(key) if length > _TELLING_LENGTH else None)
            rest = Sighting(demotion.without_head(self._wire, message, length), key)
            if owner and owner.reasoning == key and rest.carrier and self._is_new(owner):
                return Match("changed", rest, owner)
        return self._changed(seen, turn) if turn else Match("none", seen)

    def referenced(self, message: Message) -> Match:
        """For items that stand for stored ones: there is no text to compare, only ids."""
        seen = Sighting(message)
        turn = next(filter(None, map(self._lookup.only, seen.item_ids())), None)
        if turn is None:
            return Match("none", seen)
        return Match("exact" if self._is_new(turn) else "repeated", seen, turn)

    def accept(self, match: Match, context: Context) -> None:
        if match.turn:
            self.taken[match.fit, match.turn] = None
        if match.turn and match.fit == "exact":
            context.add_matched(match.turn)
        else:
            context.add_unmatched(match.seen.carrier, match.seen.call_ids)

    def demoted_heads(self, message: Message) -> list[tuple[bytes, int]]:
        """Longest first."""
        return [head for head in demotion.heads(message) if self._lookup.has(head[0])][::-1]

    def _by_carrier(self, seen: Sighting, context: Context) -> Match | None:
        """Equal carriers are told apart by state or ids, then by what precedes them."""
        lookup, carrier = self._lookup, seen.carrier
        if not carrier:
            return None
        if turn := self._proven(seen):
            return self._found(seen, turn)
        is_unknown = seen.has_unknown_state(lookup)
        renamed = None
        for key in self._context_keys(seen, context, is_unknown=is_unknown):
            free = [turn for turn in lookup.all(key) if self._is_free(turn)]
            if fitting := [turn for turn in free if seen.keeps_ids(turn)]:
                turn = _first_answer(fitting, seen, context)
                return self._found(seen, turn) if turn else self._refused(seen)
            renamed = renamed or _first_answer(free, seen, context)
        if lookup.is_damaged(carrier):
            raise CorruptState
        return None if is_unknown or not lookup.has(carrier) else self._lone(seen, renamed)

    def _proven(self, seen: Sighting) -> Turn | None:
        lookup = self._lookup
        for key in seen.state_digests() + seen.item_ids():
            if (turn := lookup.only(key)) and self._fits(seen, turn):
                return turn
        for key in seen.unique_call_ids():
            turn = lookup.only(key)
            if turn and self._fits(seen, turn) and turn.twin is not Twin.SAME_CALL_IDS:
                return turn
        if seen.has_unknown_state(lookup) or not lookup.has(seen.carrier):
            return None
        turn = self._by_reasoning(seen)
        return turn if turn and self._fits(seen, turn) else None

    def _by_reasoning(self, seen: Sighting) -> Turn | None:
        key = seen.reasoning()
        return self._lookup.only(keys.by_reasoning(seen.carrier, key)) if key else None

    def _context_keys(self, seen: Sighting, context: Context, *, is_unknown: bool) -> list[bytes]:
        if not self._lookup.has(seen.carrier):
            return []
        by_chain = keys.by_chain(seen.carrier, context.chain)
        return [by_chain] if is_unknown else [by_chain, keys.by_link(seen.carrier, context.link)]

    def _lone(self, seen: Sighting, renamed: Turn | None) -> Match | None:
        """Nothing proves which turn it is, so it must have no rival, captured or not.

        `renamed` is a turn that stood in this place, with other call ids.
        """
        lookup = self._lookup
        if any(seen.call_ids):
            turn = lookup.only(keys.by_calls(seen.carrier, seen.call_ids))
            if turn and self._is_new(turn) and turn.twin is not Twin.SAME_CALL_IDS:
                return self._found(seen, turn)
        for key in chain(seen.item_ids(), seen.unique_call_ids()):
            if (owner := lookup.only(key)) and owner.carrier != seen.carrier:
                return None  # An edit made that turn look like another.
        owners = [*map(lookup.only, seen.state_digests()), self._by_reasoning(seen), renamed]
        turn = next((turn for turn in owners if turn and turn.carrier == seen.carrier), None)
        if turn is None:
            turn = lookup.only(seen.carrier)
            if turn is None or turn.twin or not self._is_new(turn):
                return self._refused(seen)
        if not self._is_free(turn):
            return self._refused(seen)
        return self._found(seen, turn) if seen.keeps_ids(turn) else self._changed(seen, turn)

    def _by_ids(self, seen: Sighting, context: Context) -> Turn | None:
        lookup = self._lookup
        ids = (*seen.unique_call_ids(), *seen.item_ids(), *seen.state_digests())
        if turn := next(filter(None, map(lookup.only, ids)), None):
            return turn
        if seen.is_uncaptured(self._lookup):
            return None
        for key in filter(None, seen.call_ids):  # Only counters are left, which need support.
            if turn := lookup.only(keys.by_link(key, context.link)):
                return turn
            turn = lookup.only(key)
            if (
                turn
                and not turn.asked
                and turn.tools == tools_of(seen.calls)
                and self._is_new(turn)
            ):
                return turn
        if seen.carrier and (key := demotion.inline_digest(seen.message)):
            turn = lookup.only(key)
            return turn if turn and self._is_new(turn) else None
        return None

    def _found(self, seen: Sighting, turn: Turn) -> Match:
        moved = turn.origin.wire == self._wire.name and layout_of(seen.message.parts) != turn.layout
        return Match("changed" if moved else "exact", seen, turn)

    def _changed(self, seen: Sighting, turn: Turn) -> Match:
        return Match("changed" if self._is_new(turn) else "repeated", seen, turn)

    def _refused(self, seen: Sighting) -> Match | None:
        if seen.message.pieces and seen.is_uncaptured(self._lookup):
            return None
        has_state = self._lookup.has(keys.with_state(seen.carrier))
        return Match("ambiguous", seen) if has_state else None

    def _fits(self, seen: Sighting, turn: Turn) -> bool:
        return turn.carrier == seen.carrier and self._is_free(turn) and seen.keeps_ids(turn)

    def _is_free(self, turn: Turn) -> bool:
        return ("exact", turn) not in self.taken

    def _is_new(self, turn: Turn) -> bool:
        return self._is_free(turn) and ("changed", turn) not in self.taken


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
