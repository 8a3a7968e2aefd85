"""What a target needs, as data, and what Recover can learn of it."""

from collections.abc import Callable, Container
from typing import Literal, NamedTuple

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


class Learnable(NamedTuple):
    """A repair that Recover can learn."""

    helps_if: Sent
    apply: Callable[[Profile], Profile]


REJECTABLE_FIELDS = {"reasoning_content": Sent.REASONING_CONTENT, "reasoning": Sent.REASONING}


def rejectable_among(fields: Container[str]) -> int:
    """The `Sent` flags of a message with these fields."""
    sent = 0
    for name, flag in REJECTABLE_FIELDS.items():
        if name in fields:
            sent |= flag.value
    return sent


def _setting(helps_if: Sent, **settings: object) -> Learnable:
    return Learnable(helps_if, lambda profile: replace(profile, **settings))


def _rejecting(field: str) -> Learnable:
    return Learnable(REJECTABLE_FIELDS[field], lambda p: replace(p, rejects=(*p.rejects, field)))


LEARNABLE = {
    "placeholder": _setting(Sent.BARE_TURN, placeholder=True),
    "sentinel": _setting(Sent.UNSIGNED_CALL, sentinel=True),
    "paired_ids": _setting(Sent.LOOSE_ITEM_IDS, item_ids="paired"),
    "no_replay": _setting(Sent.STATE, replays=False),
    "no_include": _setting(Sent.CIPHERTEXT_REQUEST, request_ciphertext="never"),
    "no_reasoning_content": _rejecting("reasoning_content"),
    "no_reasoning": _rejecting("reasoning"),
}
