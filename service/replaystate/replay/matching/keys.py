"""The keys under which a turn is indexed, and which matching builds from a request.

A turn is also found by its carrier, its reasoning, and each of its ids and opaque values.
"""

from replaystate.replay.records import Turn


def by_chain(carrier: bytes, chain: bytes) -> bytes:
    return carrier + chain


def by_link(carrier_or_call: bytes, link: bytes) -> bytes:
    return carrier_or_call + b"link" + link


def by_calls(carrier: bytes, call_ids: list[bytes]) -> bytes:
    return carrier + b"".join(call_ids)


def by_reasoning(carrier: bytes, reasoning: bytes) -> bytes:
    return carrier + reasoning


def with_state(carrier: bytes) -> bytes:
    return carrier + b"stateful"


def by_opening(opening: bytes) -> bytes:
    return b"opening" + opening


def by_compaction(compaction: bytes) -> bytes:
    return b"compaction" + compaction


def keys_of(turn: Turn) -> set[bytes]:
    keys = set(map(by_compaction, turn.compactions))
    carrier = turn.carrier
    if not carrier:
        return keys
    keys.update((carrier,), turn.call_ids, turn.item_ids, turn.opaque, turn.reissued)
    keys.update(map(by_opening, turn.openings))
    for piece in turn.pieces:
        keys.update((piece.id, with_state(carrier)))
    if turn.reasoning:
        keys.update((turn.reasoning, by_reasoning(carrier, turn.reasoning)))
    if any(turn.call_ids):
        keys.add(by_calls(carrier, turn.call_ids))
    if asked := turn.asked:
        keys.add(by_chain(carrier, asked.chain))
        for each in filter(None, (carrier, *turn.call_ids)):
            keys.add(by_link(each, asked.link))
    keys.discard(b"")  # Stands for a missing id.
    return keys
