"""Finds the turns in a run of items. A run may hold several, and a split turn may span runs."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, pairwise

from replaystate.replay.matching.boundaries import Boundaries
from replaystate.replay.matching.carrier import CarrierHash, carrier_of, issued_calls
from replaystate.replay.matching.context import Context
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.keys import by_opening
from replaystate.replay.matching.match import Matcher
from replaystate.replay.matching.segments import Segment, located
from replaystate.replay.matching.sighting import Found, Match, Sighting
from replaystate.wires import digests
from replaystate.wires.base import Wire
from replaystate.wires.body import Item
from replaystate.wires.errors import BadInput
from replaystate.wires.message import Message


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
        self.context = context
        self.segments = segments
        self._read_runs: dict[int, Sighting] = {}
        self.horizon = 0
        """The last segment that was looked ahead to, which may be one that is still to come."""

    def read_ahead(self, start: int, end: int) -> None:
        """Read the runs of these segments, which `turns` then takes."""
        runs = ((at, self.segments[at].run) for at in range(start, end))
        self._read_runs = {at: self._sight(run) for at, run in runs if run}

    def turns(self, at: int) -> Iterator[Found]:
        for found in self._candidates(self.segments[at].run, self._read_runs.pop(at), at):
            self._matcher.accept(found.match, self.context)
            if found.match.fit == "none" and len(found.items) > 1:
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

    def _sight(self, items: list[Item]) -> Sighting:
        return Sighting(self.read(items))

    def _candidates(self, run: list[Item], seen: Sighting, at: int) -> Iterable[Found]:
        if len(run) > 1 and seen.message.parts and seen.message.parts[-1].is_synthetic:
            correction = self.read(run[-1:])
            if not correction.has_carrier:
                answers = self._turns_of(run[:-1], self._sight(run[:-1]), at)
                return chain(answers, [Found(run[-1:], Match("none", Sighting(correction)))])
        return self._turns_of(run, seen, at)

    def _turns_of(self, run: list[Item], seen: Sighting, at: int) -> Iterable[Found]:
        message = seen.message
        if message.refers:
            return self._by_reference(run)
        whole = self._whole_or_split(run, seen, at, self.context)
        if self._wire.has_messages and len(run) > 1 and message.hosted_count:
            turn = whole.match.turn if whole else None
            surplus = message.hosted_count - len(turn.hosted) if turn else None
            apart = [item for item in run if self._stands_apart(item, surplus)]
            if apart:
                return self._around_hosted(run, set(apart), at)
        return [whole] if whole else self._turns_inside(run, message, at)

    def _stands_apart(self, item: Item, surplus: int | None) -> bool:
        """A message of hosted blocks adds nothing to a carrier, yet may be a turn of its own.

        `surplus` is how many more such blocks the run has than the turn that it matched.
        """
        message = self.read([item])
        if not message.hosted_count or message.has_carrier:
            return False
        if surplus is not None:
            return surplus > 0
        is_summary = any(part.replaces_history for part in message.parts)
        return is_summary or self._lookup.has(carrier_of(message.parts))

    def _around_hosted(self, run: list[Item], apart: set[Item], at: int) -> Iterator[Found]:
        for is_apart, group in groupby(run, apart.__contains__):
            items = list(group)
            for turn in [[item] for item in items] if is_apart else [items]:
                yield from self._turns_of(turn, self._sight(turn), at)

    def _whole_or_split(
        self, items: list[Item], seen: Sighting, at: int, context: Context
    ) -> Found | None:
        """The turn of some items. If they close their run, it may go on after their results."""
        match = self._matcher.exact(seen, context)
        if match and match.fit == "exact":
            return Found(items, match)
        closes_run = items[-1] is self.segments[at].run[-1]
        split = self._across_results(items, seen.message, at, context) if closes_run else None
        return split or (Found(items, match) if match else None)

    def _across_results(
        self, items: list[Item], message: Message, at: int, context: Context
    ) -> Found | None:
        """A turn whose calls the client interleaved with their results."""
        carrier, items, last = CarrierHash(), list(items), at
        while issued_calls(message.parts):
            for part in message.parts:
                carrier.add(part)
            so_far = carrier.digest()
            if last > at and self._lookup.has(so_far):
                match = self._matcher.exact(self._sight(items), context)
                if match and match.fit == "exact" and match.stateful_turn:
                    return Found(items, match, last)
            is_open = self._lookup.has(by_opening(so_far))
            if not is_open or not all(map(self._is_results, self.segments[last].clients)):
                break
            last += 1
            self.horizon = max(self.horizon, last)
            if last == len(self.segments):
                break
            items += self.segments[last].run
            message = self.read(self.segments[last].run)
        return None

    def _turns_inside(self, run: list[Item], message: Message, at: int) -> Iterator[Found]:
        """The captured turns inside a run that is not one, and what lies between them."""
        singles = [self.read([item]) for item in run] if len(run) > 1 else []
        bounds = Boundaries(self._wire, self._lookup, self._matcher, singles)
        done = start = 0
        while start < len(singles):
            for end in bounds.ends(start):
                if (start, end) == (0, len(run)):
                    continue  # The whole run has been tried.
                if turns := self._with_gap(run[done:start], run[start:end], at):
                    yield from turns
                    done = start = end
                    break
            else:
                start = bounds.after_next_carrier(start)
        rest = run[done:]
        if not rest:
            return
        if done and (found := self._whole_or_split(rest, self._sight(rest), at, self.context)):
            yield found
            return
        end = bounds.before_orphans(done) if singles else len(run)
        yield self._unmatched(run[done:end], message if end - done == len(run) else None)
        if end < len(run):
            yield Found(run[end:], Match("none", self._sight(run[end:])))

    def _with_gap(self, gap: list[Item], items: list[Item], at: int) -> list[Found]:
        """If `items` are a captured turn: the items before them that are none, and that turn."""
        before = self._unmatched(gap) if gap else None
        context = self.context.copy()
        if before:
            context.add_unmatched(before.match.seen.carrier, before.match.seen.call_ids)
        found = self._whole_or_split(items, self._sight(items), at, context)
        if not found or not before:
            return [found] if found else []
        turn, heads = found.match.turn, self._matcher.demoted_heads(before.match.seen.message)
        is_one_turn_twice = turn and (turn is before.match.turn or turn.reasoning in dict(heads))
        return [] if is_one_turn_twice else [before, found]

    def _unmatched(self, items: list[Item], message: Message | None = None) -> Found:
        return Found(items, self._matcher.inexact(message or self.read(items), self.context))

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
            yield Found(items, Match("none", self._sight(items)))

    def _by_reference(self, run: list[Item]) -> Iterator[Found]:
        """Items belong to the turn that issued their id, or else to the item before them."""
        groups: list[list[Item]] = [[]]
        owner = None
        for item in run:
            item_id = self._wire.item_id(item.value)
            turn = self._lookup.only(digests.of_id(item_id)) if item_id else None
            if turn and owner and turn is not owner:
                groups.append([])
            owner = turn or owner
            groups[-1].append(item)
        for items in groups:
            message = self.read(items)
            if message.refers:
                yield Found(items, self._matcher.referenced(message))
            elif match := self._matcher.exact(Sighting(message), self.context):
                yield Found(items, match)
            else:
                yield self._unmatched(items, message)

    def _is_results(self, item: Item) -> bool:
        try:
            return all(map(self._wire.result_id_path, self._wire.client_blocks(item.value)))
        except BadInput as error:
            raise located(self._wire, item, error) from None
