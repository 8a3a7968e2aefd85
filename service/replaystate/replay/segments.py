"""Splits a history into turns: one run of items may hold several, and one turn may span runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from replaystate.replay import derived
from replaystate.replay.carrier import CarrierHash, issued_calls
from replaystate.replay.context import Context
from replaystate.replay.index import OPENING, Lookup
from replaystate.replay.match import Fit, Match, Matcher
from replaystate.wires import digests
from replaystate.wires.base import Wire
from replaystate.wires.body import Item
from replaystate.wires.errors import BadInput
from replaystate.wires.message import Message


@dataclass(slots=True)
class Segment:
    """A run of assistant items, and the client's items after it. Either may be empty."""

    run: list[Item] = field(default_factory=list)
    clients: list[Item] = field(default_factory=list)


@dataclass(slots=True)
class Found:
    items: list[Item]
    match: Match


def located(wire: Wire, item: Item, error: BadInput) -> BadInput:
    return error.within(f"request.{wire.history_field}[{item.index}]")


def segments_of(wire: Wire, items: list[Item]) -> list[Segment]:
    segments: list[Segment] = []
    for item in items:
        try:
            is_assistant = wire.is_assistant(item.value)
        except BadInput as error:
            raise located(wire, item, error) from None
        if not segments or (is_assistant and segments[-1].clients):
            segments.append(Segment())
        (segments[-1].run if is_assistant else segments[-1].clients).append(item)
    return segments


class Finder:
    def __init__(self, wire: Wire, lookup: Lookup, matcher: Matcher) -> None:
        self._wire = wire
        self._lookup = lookup
        self._matcher = matcher

    def read(self, items: list[Item]) -> Message:
        try:
            return self._wire.read([item.value for item in items])
        except BadInput as error:
            for item in items[:-1]:
                self.read([item])
            raise located(self._wire, items[-1], error) from None

    def whole(self, run: list[Item], context: Context) -> tuple[Message, Match | None]:
        """The usual case: the run is one turn."""
        message = self.read(run)
        if message.refers:
            return message, None
        return message, self._matcher.exact(message, context)

    def across(
        self, message: Message, segments: list[Segment], at: int, context: Context
    ) -> tuple[Found | None, int]:
        """A turn whose calls the client interleaved with their results.

        Also returns the last segment that was looked at, which may be one that is still to come.
        """
        carrier = CarrierHash()
        last = at
        while True:
            before = carrier.calls
            for part in message.parts:
                carrier.add(part)
            if carrier.calls == before:
                return None, last
            if last > at and self._lookup.has(carrier.digest()):
                items = [item for segment in segments[at : last + 1] for item in segment.run]
                match = self._matcher.exact(self.read(items), context)
                if match and match.fit is Fit.EXACT and match.stateful_turn:
                    return Found(items, match), last
            is_open = self._lookup.has(OPENING + carrier.digest())
            if not is_open or not all(map(self._is_results, segments[last].clients)):
                return None, last
            last += 1
            if last == len(segments):
                return None, last
            message = self.read(segments[last].run)

    def within(self, run: list[Item], message: Message, context: Context) -> Iterator[Found]:
        """The turns of a run that is not one captured turn. The caller accepts each in turn."""
        if message.refers:
            yield from self._by_reference(run, context)
            return
        singles = [self.read([item]) for item in run] if len(run) > 1 else []
        last_content = max((at for at, m in enumerate(singles) if _has_carrier(m)), default=0)
        last_call = max((at for at, m in enumerate(singles) if issued_calls(m.parts)), default=-1)
        done = start = 0
        while start < len(singles):
            for end, has_calls in self._ends(singles, start):
                end = len(run) if end > last_content else end
                if has_calls and end <= last_call and not self._ends(singles, end):
                    continue  # A call was added to the turn, which changes it.
                if end - start == len(run):
                    continue
                # What precedes the candidate is part of its context, if it matches.
                before = self._leftover(run[done:start], context) if done < start else None
                after = context.copy()
                if before:
                    after.add_unmatched(before.match.seen.carrier, before.match.seen.call_ids)
                match = self._matcher.exact(self.read(run[start:end]), after)
                if match and not (before and match.turn and before.match.turn is match.turn):
                    yield from filter(None, (before, Found(run[start:end], match)))
                    done = start = end
                    break
            else:
                start = _after_next_carrier(singles, start)
        if done < len(run):
            yield self._leftover(run[done:], context, None if done else message)

    def _ends(self, singles: list[Message], start: int) -> list[tuple[int, bool]]:
        """Where a captured carrier that begins at `start` could end, farthest first."""
        first = _after_next_carrier(singles, start) - 1
        heads = self._matcher.demoted_heads(singles[first])[:1]
        bare = [derived.without_head(self._wire, singles[first], length) for _, length in heads]
        ends = set()
        for opening in (singles[first], *bare):
            carrier = CarrierHash()
            for at in range(first, len(singles)):
                size = carrier.size
                for part in (opening if at == first else singles[at]).parts:
                    carrier.add(part)
                if carrier.size == size:
                    continue
                if self._lookup.has(carrier.digest()) or self._lookup.is_damaged(carrier.digest()):
                    ends.add((at + 1, carrier.calls > 0))
                if not self._lookup.has(OPENING + carrier.digest()):
                    break
        return sorted(ends, reverse=True)

    def _leftover(
        self, items: list[Item], context: Context, message: Message | None = None
    ) -> Found:
        return Found(items, self._matcher.inexact(message or self.read(items), context))

    def _by_reference(self, run: list[Item], context: Context) -> Iterator[Found]:
        """Items belong to the turn that issued their id, or else to the item before them."""
        groups: list[list[Item]] = [[]]
        owner = None
        for item in run:
            item_id = item.value.get("id")
            turn = self._lookup.only(digests.of_id(item_id)) if type(item_id) is str else None
            if turn and owner and turn is not owner:
                groups.append([])
            owner = turn or owner
            groups[-1].append(item)
        for items in groups:
            message = self.read(items)
            if message.refers:
                yield Found(items, self._matcher.referenced(message))
            else:
                match = self._matcher.exact(message, context)
                yield Found(items, match or self._matcher.inexact(message, context))

    def _is_results(self, item: Item) -> bool:
        try:
            blocks = self._wire.client_blocks(item.value)
            return all(self._wire.result_id_path(block) for block in blocks)
        except BadInput as error:
            raise located(self._wire, item, error) from None


def _has_carrier(message: Message) -> bool:
    return any(part.size for part in message.parts)


def _after_next_carrier(singles: list[Message], start: int) -> int:
    """State and hosted items go with the text or call that follows them."""
    found = (at for at in range(start, len(singles)) if _has_carrier(singles[at]))
    return next(found, len(singles) - 1) + 1
