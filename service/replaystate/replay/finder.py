"""Finds the turns in a run of items. A run may hold several, and a split turn may span runs."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from msgspec import Struct

from replaystate.replay import derived
from replaystate.replay.carrier import CarrierHash, carrier_of, issued_calls
from replaystate.replay.context import Context
from replaystate.replay.index import OPENING, Lookup
from replaystate.replay.match import Matcher
from replaystate.replay.segments import Segment, located
from replaystate.replay.sighting import Fit, Match, Sighting
from replaystate.wires import digests
from replaystate.wires.base import Wire
from replaystate.wires.body import Item
from replaystate.wires.errors import BadInput
from replaystate.wires.message import Kind, Message, Part


class Found(Struct, gc=False):
    items: list[Item]
    match: Match
    through: int = 0  # The last segment of a turn that spans several.


class Finder:
    """For one pass over some segments. It moves `context` on as it finds their turns."""

    def __init__(
        self,
        wire: Wire,
        lookup: Lookup,
        matcher: Matcher,
        context: Context,
        segments: list[Segment],
    ) -> None:
        self._wire = wire
        self._lookup = lookup
        self._matcher = matcher
        self._context = context
        self._segments = segments
        self.horizon = 0
        """The last segment that was looked ahead to, which may be one that is still to come."""

    def turns(self, at: int) -> Iterator[Found]:
        for found in self._candidates(self._segments[at].run, at):
            self._matcher.accept(found.match, self._context)
            if found.match.fit is Fit.NONE and len(found.items) > 1:
                yield from self._uncaptured(found)
            else:
                yield found

    def read(self, items: list[Item]) -> Message:
        try:
            return self._wire.read([item.value for item in items])
        except BadInput as error:
            for item in items[:-1]:
                self.read([item])
            raise located(self._wire, items[-1], error) from None

    def _candidates(self, run: list[Item], at: int) -> Iterator[Found]:
        message = self.read(run)
        if len(run) > 1 and message.parts and _is_correction(message.parts[-1]):
            correction = self.read(run[-1:])
            if not correction.has_carrier:
                yield from self._turns_of(run[:-1], self.read(run[:-1]), at)
                yield Found(run[-1:], Match(Fit.NONE, Sighting(correction)))
                return
        yield from self._turns_of(run, message, at)

    def _turns_of(self, run: list[Item], message: Message, at: int) -> Iterable[Found]:
        if message.refers:
            return self._by_reference(run)
        whole = self._closing(run, message, at, self._context)
        if self._wire.has_messages and len(run) > 1 and message.hosted_count:
            turn = whole.match.turn if whole else None
            surplus = message.hosted_count - len(turn.hosted) if turn else None
            apart = [item for item in run if self._stands_apart(item, surplus)]
            if apart:
                return self._around(run, set(apart), at)
        return [whole] if whole else self._within(run, message, at)

    def _stands_apart(self, item: Item, surplus: int | None) -> bool:
        """A message of hosted blocks adds nothing to a carrier, yet may be a turn of its own.

        `surplus` is how many more such blocks the run has than the turn that it matched.
        """
        message = self.read([item])
        if not message.hosted_count or message.has_carrier:
            return False
        if surplus is not None:
            return surplus > 0
        is_summary = any(part.is_compaction for part in message.parts)
        return is_summary or self._lookup.has(carrier_of(message.parts))

    def _around(self, run: list[Item], apart: set[Item], at: int) -> Iterator[Found]:
        for is_apart, group in groupby(run, apart.__contains__):
            items = list(group)
            for turn in [[item] for item in items] if is_apart else [items]:
                yield from self._turns_of(turn, self.read(turn), at)

    def _closing(
        self, items: list[Item], message: Message, at: int, context: Context
    ) -> Found | None:
        """The turn of the items that close a run: all of it, or the part before a first result."""
        match = self._matcher.exact(message, context)
        if match and match.fit is Fit.EXACT:
            return Found(items, match)
        return self._split(items, message, at, context) or (Found(items, match) if match else None)

    def _split(
        self, items: list[Item], message: Message, at: int, context: Context
    ) -> Found | None:
        """A turn whose calls the client interleaved with their results."""
        carrier, items, last = CarrierHash(), list(items), at
        while issued_calls(message.parts):
            for part in message.parts:
                carrier.add(part)
            if last > at and self._lookup.has(carrier.digest()):
                match = self._matcher.exact(self.read(items), context)
                if match and match.fit is Fit.EXACT and match.stateful_turn:
                    return Found(items, match, last)
            is_open = self._lookup.has(OPENING + carrier.digest())
            if not is_open or not all(map(self._is_results, self._segments[last].clients)):
                break
            last += 1
            self.horizon = max(self.horizon, last)
            if last == len(self._segments):
                break
            items += self._segments[last].run
            message = self.read(self._segments[last].run)
        return None

    def _within(self, run: list[Item], message: Message, at: int) -> Iterator[Found]:
        """The captured turns inside a run that is not one, and what lies between them."""
        singles = [self.read([item]) for item in run] if len(run) > 1 else []
        done = start = 0
        while start < len(singles):
            for end in self._ends(singles, start):
                # What precedes the candidate is part of its context.
                before = self._leftover(run[done:start]) if done < start else None
                context = self._context.copy()
                if before:
                    context.add_unmatched(before.match.seen.carrier, before.match.seen.call_ids)
                items = run[start:end]
                if end < len(run):
                    match = self._matcher.exact(self.read(items), context)
                    found = match and Found(items, match)
                else:
                    found = self._closing(items, self.read(items), at, context) if start else None
                if found and not (
                    before and before.match.turn and before.match.turn is found.match.turn
                ):
                    yield from filter(None, (before, found))
                    done = start = end
                    break
            else:
                start = _after_next_carrier(singles, start)
        rest = run[done:]
        if done and rest and (found := self._closing(rest, self.read(rest), at, self._context)):
            yield found
        elif rest:
            end = len(run)
            while singles and end > done + 1 and _is_orphan(singles[end - 1]):
                end -= 1
            yield self._leftover(run[done:end], message if end - done == len(run) else None)
            if end < len(run):
                yield Found(run[end:], Match(Fit.NONE, Sighting(self.read(run[end:]))))

    def _ends(self, singles: list[Message], start: int) -> Iterator[int]:
        """Where a captured turn that begins at `start` could end, farthest first."""
        for end, has_calls in sorted(self._carrier_ends(singles, start), reverse=True):
            following = singles[_after_next_carrier(singles, end) - 1]
            if end == len(singles) or not following.has_carrier:
                yield len(singles)  # Trailing state and hosted items go with the last turn.
            elif (
                not has_calls or not _adds_a_call(singles, end) or self._carrier_ends(singles, end)
            ):
                yield end

    def _carrier_ends(self, singles: list[Message], start: int) -> set[tuple[int, bool]]:
        first = _after_next_carrier(singles, start) - 1
        heads = self._matcher.demoted_heads(singles[first])[:1]
        bare = [derived.without_head(self._wire, singles[first], length) for _, length in heads]
        ends = set()
        for opening in (singles[first], *bare):
            carrier = CarrierHash()
            for at in range(first, len(singles)):
                message = opening if at == first else singles[at]
                if not message.has_carrier:
                    continue
                for part in message.parts:
                    carrier.add(part)
                if self._lookup.has(carrier.digest()) or self._lookup.is_damaged(carrier.digest()):
                    ends.add((at + 1, carrier.calls > 0))
                if not self._lookup.has(OPENING + carrier.digest()):
                    break
            else:
                if carrier.calls:  # The rest of it may follow the results.
                    ends.add((len(singles), True))
        return ends

    def _leftover(self, items: list[Item], message: Message | None = None) -> Found:
        return Found(items, self._matcher.inexact(message or self.read(items), self._context))

    def _uncaptured(self, found: Found) -> Iterator[Found]:
        """State that follows content starts another turn, so that it falls back where it stood."""
        message = found.match.seen.message
        # A placeholder leads a whole run of items, so a run with a call stays one turn.
        if not message.pieces or message.refers or (message.calls and not self._wire.has_messages):
            yield found
            return
        singles = [self.read([item]) for item in found.items]
        last_content = max((at for at, m in enumerate(singles) if m.has_carrier), default=0)
        starts, has_content = [0], False
        for at, single in enumerate(singles[: last_content + 1]):
            if single.pieces and has_content:
                starts.append(at)
                has_content = False
            if single.calls:  # Only results end a turn that has calls.
                break
            has_content |= single.has_carrier
        for start, end in pairwise([*starts, len(singles)]):
            items = found.items[start:end]
            yield Found(items, Match(Fit.NONE, Sighting(self.read(items))))

    def _by_reference(self, run: list[Item]) -> Iterator[Found]:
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
            elif match := self._matcher.exact(message, self._context):
                yield Found(items, match)
            else:
                yield self._leftover(items, message)

    def _is_results(self, item: Item) -> bool:
        try:
            return all(map(self._wire.result_id_path, self._wire.client_blocks(item.value)))
        except BadInput as error:
            raise located(self._wire, item, error) from None


def _is_correction(part: Part) -> bool:
    return part.kind is Kind.CALL and not part.token


def _is_orphan(message: Message) -> bool:
    """Whether it is only state, of a shape that cannot belong to the content before it."""
    pieces = message.pieces
    return message.is_empty and bool(pieces) and not any(piece.may_trail for piece in pieces)


def _adds_a_call(singles: list[Message], end: int) -> bool:
    """A client may follow a turn with items of its own, but another call changes the turn."""
    return bool(issued_calls(singles[_after_next_carrier(singles, end) - 1].parts))


def _after_next_carrier(singles: list[Message], start: int) -> int:
    """State and hosted items go with the text or call that follows them."""
    found = (at for at in range(start, len(singles)) if singles[at].has_carrier)
    return next(found, len(singles) - 1) + 1
