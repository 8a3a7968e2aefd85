"""Where captured turns could begin and end, inside a run of items that is not one turn.

An agent that takes two answers in a row sends `reasoning, text, reasoning, call` as one run. The
first text has a captured turn's carrier, so 2 is an end for the start 0. From there the end is 4.
"""

from collections.abc import Iterator

from replaystate.replay.matching import demotion
from replaystate.replay.matching.carrier import CarrierHash, issued_calls
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.keys import by_opening
from replaystate.replay.matching.match import Matcher
from replaystate.wires.base import Wire
from replaystate.wires.message import Message


class Boundaries:
    """`singles` has each item of the run, read by itself. Places count items."""

    def __init__(
        self, wire: Wire, lookup: Lookup, matcher: Matcher, singles: list[Message]
    ) -> None:
        self._wire = wire
        self._lookup = lookup
        self._matcher = matcher
        self._singles = singles

    def ends(self, start: int) -> Iterator[int]:
        """Where a captured turn that begins at `start` could end, farthest first."""
        for end, has_calls in sorted(self._carrier_ends(start), reverse=True):
            following = self._singles[self.after_next_carrier(end) - 1]
            if end == len(self._singles) or not following.has_carrier:
                yield len(self._singles)  # Trailing state and hosted items go with the last turn.
            # A client may follow a turn with items of its own, but another call changes the turn.
            elif not (has_calls and issued_calls(following.parts)) or self._carrier_ends(end):
                yield end

    def after_next_carrier(self, start: int) -> int:
        """State and hosted items go with the text or call that follows them."""
        singles = self._singles
        found = (at for at in range(start, len(singles)) if singles[at].has_carrier)
        return next(found, len(singles) - 1) + 1

    def before_orphans(self, start: int) -> int:
        """The end of the run, less any state there that cannot belong to the content before it."""
        end = len(self._singles)
        while end > start + 1 and _is_orphan(self._singles[end - 1]):
            end -= 1
        return end

    def _carrier_ends(self, start: int) -> set[tuple[int, bool]]:
        """Each end that completes a known carrier, and whether that carrier has calls."""
        singles, lookup = self._singles, self._lookup
        first = self.after_next_carrier(start) - 1
        heads = self._matcher.demoted_heads(singles[first])[:1]
        bare = [demotion.without_head(self._wire, singles[first], length) for _, length in heads]
        ends = set()
        for opening in (singles[first], *bare):
            carrier = CarrierHash()
            for at in range(first, len(singles)):
                message = opening if at == first else singles[at]
                if not message.has_carrier:
                    continue
                for part in message.parts:
                    carrier.add(part)
                so_far = carrier.digest()
                if lookup.has(so_far) or lookup.is_damaged(so_far):
                    ends.add((at + 1, carrier.calls > 0))
                if not lookup.has(by_opening(so_far)):
                    break
            else:
                if carrier.calls:  # The rest of it may follow the results.
                    ends.add((len(singles), True))
        return ends


def _is_orphan(message: Message) -> bool:
    pieces = message.pieces
    return message.is_empty and bool(pieces) and not any(piece.may_trail for piece in pieces)
