"""What a thread's stored cures mean for one target."""

from msgspec import Struct

from replaystate.replay.profiles.book import ProfileBook, Resolved
from replaystate.replay.profiles.profile import LEARNABLE, Profile
from replaystate.replay.records import Cure, Turn


class Cured(Struct, frozen=True):
    learned: tuple[str, ...]
    quarantined_before: int
    quarantines_unknown: bool

    def applied_to(self, profile: Profile) -> Profile:
        for name in self.learned:
            profile = LEARNABLE[name].apply(profile)
        return profile

    def quarantines(self, turn: Turn) -> bool:
        return (turn.asked.prepared_at if turn.asked else turn.stored_at) < self.quarantined_before


def cures_for(target: Resolved, cures: list[Cure], book: ProfileBook) -> Cured:
    """A quarantine covers the issuer and scope, and a learned repair the issuer and model."""
    learned: dict[str, None] = {}
    before, unknown = 0, False
    for cure in cures:
        rejecter = book.resolve(cure.origin)
        if (rejecter.issuer, rejecter.scope) != (target.issuer, target.scope):
            continue
        if cure.quarantines:
            before = max(before, cure.rejected_at)
            unknown |= cure.quarantines_unknown
        if cure.origin.model == target.origin.model:
            learned |= dict.fromkeys(name for name in cure.repairs if name in LEARNABLE)
    return Cured(tuple(learned), before, unknown)
