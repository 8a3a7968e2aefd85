"""What a target needs, as data, and what Recover can learn of it."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from replaystate.replay.records import Sent


class Profile(msgspec.Struct, frozen=True):
    """The defaults are those of an unknown target. `docs/providers.md` explains each field."""

    provider: str = "unknown"
    family: str = ""
    scope: str = "{model}"
    whole_host: bool = False
    demote: bool = True
    replays: bool = True
    needs_blob: bool = False
    binding: Literal["none", "recorded", "checked"] = "none"
    reads: tuple[str, ...] | None = None
    formats: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()
    omit_copies: bool = False
    placeholder: bool = False
    sentinel: bool = False
    sentinel_in_details: bool = False
    signs_every_part: bool = False
    item_ids: Literal["free", "paired", "absent"] = "free"
    request_ciphertext: Literal["never", "when_storing", "always"] = "never"


REJECTABLE_FIELDS = {"reasoning_content": Sent.REASONING_CONTENT, "reasoning": Sent.REASONING}


def _rejecting(field: str) -> Callable[[Profile], Profile]:
    return lambda profile: replace(profile, rejects=(*profile.rejects, field))


LEARNABLE: dict[str, tuple[Sent, Callable[[Profile], Profile]]] = {
    "placeholder": (Sent.BARE_TURN, lambda profile: replace(profile, placeholder=True)),
    "sentinel": (Sent.UNSIGNED_CALL, lambda profile: replace(profile, sentinel=True)),
    "paired_ids": (Sent.LOOSE_ITEM_IDS, lambda profile: replace(profile, item_ids="paired")),
    "no_replay": (Sent.STATE, lambda profile: replace(profile, replays=False)),
    "no_include": (Sent.CIPHERTEXT_REQUEST, lambda p: replace(p, request_ciphertext="never")),
    **{f"no_{name}": (sent, _rejecting(name)) for name, sent in REJECTABLE_FIELDS.items()},
}
"""Each repair that Recover can learn: what a request must hold for it to help, and its effect."""
