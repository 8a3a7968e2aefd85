"""Counts a request's outcomes, and tells the new ones from those of the step before."""

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay.outcomes import Action, Outcome, Reason

OutcomeKind = tuple[Action, Reason]
Recorded = tuple[tuple[int, int, int], ...]


class Tally(Struct, gc=False):
    """The last matched turn's receipt counted the outcomes of the turns before it. Any more of
    them now are new, and so are the outcomes from that turn on."""

    counts: dict[OutcomeKind, int] = {}
    _total: int = 0
    _earlier: dict[OutcomeKind, int] = {}
    _earlier_total: int = 0

    def copy(self) -> "Tally":
        return replace(self, counts=self.counts.copy())

    def reach_matched_turn(self) -> None:
        self._earlier, self._earlier_total = self.counts.copy(), self._total

    def add(self, kind: OutcomeKind) -> None:
        self.counts[kind] = self.counts.get(kind, 0) + 1
        self._total += 1

    def recorded(self) -> Recorded:
        return tuple((int(action), int(reason), n) for (action, reason), n in self.counts.items())

    def with_new_flagged(
        self, outcomes: list[Outcome], recorded: Recorded
    ) -> tuple[list[Outcome], list[Outcome]]:
        """All outcomes, and the new ones among them. `recorded` is the last matched turn's."""
        reported = {(action, reason): count for action, reason, count in recorded}
        excess = {kind: n - reported.get(kind, 0) for kind, n in self._earlier.items()}
        missing = sum(count for count in excess.values() if count > 0)
        flagged, new = list(outcomes), []
        for at in range(len(outcomes) - 1, -1, -1):
            outcome = outcomes[at]
            if at < self._earlier_total:
                if not missing:
                    break
                if excess[outcome.action, outcome.reason] <= 0:
                    continue
                excess[outcome.action, outcome.reason] -= 1
                missing -= 1
            flagged[at] = replace(outcome, is_new=True)
            new.append(flagged[at])
        return flagged, new[::-1]
