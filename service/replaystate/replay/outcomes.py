"""What Prepare reports. The enums have the API's names and numbers."""

from enum import IntEnum

from msgspec import Struct


class Action(IntEnum):
    RESTORED = 1
    DEMOTED = 2
    DROPPED = 3
    STRIPPED = 4
    KEPT = 5


class Reason(IntEnum):
    UNSPECIFIED = 0
    ORPHANED = 1
    UNKNOWN_STATE = 2
    AMBIGUOUS = 3
    CARRIER_CHANGED = 4
    ISSUER_MISMATCH = 5
    SCOPE_MISMATCH = 6
    UNSUPPORTED = 7
    QUARANTINED = 8
    PREFIX_CHANGED = 9
    NO_BLOB = 10


class RepairKind(IntEnum):
    PLACEHOLDER = 1
    SENTINEL = 2
    ITEM_IDS_REMOVED = 3
    CIPHERTEXT_REQUESTED = 4
    FIELD_REMOVED = 5
    REGROUPED = 6
    REASONING_MOVED = 7


class Outcome(Struct, frozen=True, cache_hash=True, gc=False):
    action: Action
    reason: Reason
    item_index: int
    is_new: bool = False
    was_missing: bool = False


class Repair(Struct, frozen=True, cache_hash=True, gc=False):
    kind: RepairKind
    item_index: int
