"""Counts a request's outcomes, and tells the new ones from those of the step before."""

from copy import copy

from replaystate.replay.outcomes import Action, Outcome, Reason
from replaystate.replay.records import Turn

Kind = tuple[Action, Reason]


class Tally:
    """The last matched turn's receipt counted the outcomes of the turns before it. Any more of
    them now are new, and so are the outcomes from that turn on."""

    def __init__(self) -> None:
        self.counts: dict[Kind, int] = {}
        self._total = 0
        self._earlier: dict[Kind, int] = {}
        self._earlier_total = 0
        self._reported: tuple[tuple[int, int, int], ...] = ()

    def copy(self) -> "Tally":
        twin = copy(self)
        twin.counts = dict(self.counts)
        return twin

    def reach(self, turn: Turn) -> None:
        self._earlier, self._earlier_total = dict(self.counts), self._total
        self._reported = turn.asked.tally if turn.asked else ()

    def add(self, kind: Kind) -> None:
        self.counts[kind] = self.counts.get(kind, 0) + 1
        self._total += 1

    def recorded(self) -> tuple[tuple[int, int, int], ...]:
        return tuple((int(action), int(reason), n) for (action, reason), n in self.counts.items())

    def with_new_flagged(self, outcomes: list[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
        """All outcomes, and the new ones among them."""
        reported = {(action, reason): count for action, reason, count in self._reported}
        excess = {kind: n - reported.get(kind, 0) for kind, n in self._earlier.items()}
        missing = sum(count for count in excess.values() if count > 0)
        flagged, new = list(outcomes), []
        for at in range(len(outcomes) - 1, -1, -1):
            action, reason, index, _, was_missing = outcomes[at]
            if at < self._earlier_total:
                if not missing:
                    break
                if excess[action, reason] <= 0:
                    continue
                excess[action, reason] -= 1
                missing -= 1
            flagged[at] = Outcome(action, reason, index, True, was_missing)
            new.append(flagged[at])
        return flagged, new[::-1]
