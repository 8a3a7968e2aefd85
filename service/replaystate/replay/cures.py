"""What a thread's stored cures mean for one target."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from replaystate.replay.profiles import Profile, ProfileBook, Resolved
from replaystate.replay.records import Cure, Sent, Turn


def _rejecting(field: str) -> Callable[[Profile], Profile]:
    return lambda profile: replace(profile, rejects=(*profile.rejects, field))


LEARNABLE: dict[str, tuple[Sent, Callable[[Profile], Profile]]] = {
    "placeholder": (Sent.BARE_TURN, lambda profile: replace(profile, placeholder=True)),
    "sentinel": (Sent.UNSIGNED_CALL, lambda profile: replace(profile, sentinel=True)),
    "paired_ids": (Sent.LOOSE_ITEM_IDS, lambda profile: replace(profile, item_ids="paired")),
    "no_replay": (Sent.STATE, lambda profile: replace(profile, replays=False)),
    "no_include": (Sent.CIPHERTEXT_REQUEST, lambda p: replace(p, request_ciphertext="never")),
    "no_reasoning_content": (Sent.REASONING_CONTENT, _rejecting("reasoning_content")),
    "no_reasoning": (Sent.REASONING, _rejecting("reasoning")),
}
"""Each repair that Recover can learn: what a request must hold for it to help, and its effect."""


@dataclass(frozen=True, slots=True)
class Cured:
    profile: Profile
    learned: tuple[str, ...]
    quarantined_before: int
    quarantines_unknown: bool

    def quarantines(self, turn: Turn) -> bool:
        return (turn.asked.prepared_at if turn.asked else turn.stored_at) < self.quarantined_before


def cures_for(target: Resolved, cures: list[Cure], book: ProfileBook) -> Cured:
    """A mark covers the issuer and scope. A learned repair covers the issuer and exact model."""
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
    profile = target.profile
    for name in learned:
        profile = LEARNABLE[name][1](profile)
    return Cured(profile, tuple(learned), before, unknown)
