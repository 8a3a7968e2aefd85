"""Recognises whole answers that an SDK has joined into one message, as after a paused turn."""

from replaystate.replay.matching.carrier import CarrierHash, carrier_of
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.keys import by_opening
from replaystate.replay.records import Turn
from replaystate.wires.digests import NO_ID, squeeze
from replaystate.wires.message import Message
from replaystate.wires.piece import reasoning_of


def owners_if_joined(message: Message, lookup: Lookup) -> list[Turn]:
    """The turns whose state a message holds, if it is several captured answers and unchanged."""
    carriers = _carriers(message, lookup)
    if carriers is None:
        return []
    owners = list(dict.fromkeys(filter(None, map(lookup.only, message.opaque))))
    carriers |= _hosted_carriers(message, owners)
    is_joined = len(carriers) > 1 and all(turn.carrier in carriers for turn in owners)
    return owners if is_joined and _is_all_of(message, owners) else []


def _carriers(message: Message, lookup: Lookup) -> set[bytes] | None:
    """None unless the text and calls are a sequence of captured carriers."""
    parts = [part for part in message.parts if part.size]
    carriers, carrier = set(), CarrierHash()
    for part in parts:
        carrier.add(part)
        so_far = carrier.digest()
        if part is parts[-1] or not lookup.has(by_opening(so_far)):
            if not lookup.has(so_far):
                return None
            carriers.add(so_far)
            carrier = CarrierHash()
    return carriers


def _hosted_carriers(message: Message, owners: list[Turn]) -> set[bytes]:
    """Those of the answers that are only hosted blocks, and so add nothing to the text or calls."""
    hosted = [part for part in message.parts if part.kind == "hosted"]
    places = {part.id_digest: at for at, part in enumerate(hosted)}
    carriers = set()
    for turn in owners:
        # Each call has an id. The result of the answer before may lead, and has none of its own.
        first = next((at for at, each in enumerate(turn.hosted) if each != NO_ID), None)
        if first is not None and (place := places.get(turn.hosted[first])) is not None:
            start = max(place - first, 0)
            if carrier_of(hosted[start : start + len(turn.hosted)]) == turn.carrier:
                carriers.add(turn.carrier)
    return carriers


def _is_all_of(message: Message, owners: list[Turn]) -> bool:
    """Whether the inline state is that of these turns, whole and in the order of their capture."""
    in_order = sorted(owners, key=lambda turn: turn.stored_at)
    pieces = [piece for turn in in_order for piece in turn.pieces]
    return (
        message.opaque == [opaque for turn in in_order for opaque in turn.opaque]
        and len(message.pieces) == len(pieces)
        and squeeze(reasoning_of(message.pieces)) == squeeze(reasoning_of(pieces))
    )
