"""Recognises whole answers that an SDK has joined into one message, as after a paused turn."""

from replaystate.replay.matching.carrier import CarrierHash
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.keys import by_opening
from replaystate.replay.records import Turn
from replaystate.wires.message import Message


def owners_if_joined(message: Message, lookup: Lookup) -> list[Turn]:
    """The turns whose opaque state the message holds, if it is nothing but captured answers."""
    carriers = _carriers(message, lookup)
    owners = [lookup.only(opaque) for opaque in message.opaque]
    joined = [turn for turn in owners if turn and turn.carrier in carriers]
    return joined if len(carriers) > 1 and len(joined) == len(owners) else []


def _carriers(message: Message, lookup: Lookup) -> set[bytes]:
    """Empty unless the text and calls are a sequence of captured carriers."""
    parts = [part for part in message.parts if part.size]
    carriers, carrier = set(), CarrierHash()
    for part in parts:
        carrier.add(part)
        so_far = carrier.digest()
        may_go_on = part is not parts[-1] and lookup.has(by_opening(so_far))
        if not may_go_on:
            if not lookup.has(so_far):
                return set()
            carriers.add(so_far)
            carrier = CarrierHash()
    return carriers
