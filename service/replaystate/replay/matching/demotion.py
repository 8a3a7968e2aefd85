"""Reasoning as text: making it, and finding it again where Prepare or a client put it."""

from collections.abc import Iterator
from hashlib import sha256

from replaystate.replay.records import Turn
from replaystate.wires import digests
from replaystate.wires.base import Wire
from replaystate.wires.message import (
    Message,
    in_think_tags,
    split_think,
    think_sections,
    without_think_tags,
)
from replaystate.wires.piece import reasoning_of
from replaystate.wires.state import IN_CALL_ID, base_id

DEMOTION_CAP = 32_000
"""Characters. Stored digests depend on it."""

_BREAK = "\n\n"
_MAX_FOLDED_SECTIONS = 256  # Each is searched for in the whole reasoning.


def demotable(reasoning: str) -> str:
    return without_think_tags(reasoning).strip()[:DEMOTION_CAP].rstrip()


def reasoning_digest(reasoning: str) -> bytes:
    text = digests.squeeze(demotable(reasoning))
    return digests.digest(digests.encode(text)) if text else b""


def inline_digest(message: Message) -> bytes:
    """The digest of the readable reasoning that the client kept, in fields or in `<think>` tags."""
    return reasoning_digest(reasoning_of(message.pieces) or "".join(think_sections(message.parts)))


def demote(wire: Wire, message: Message, reasoning: str) -> Message | None:
    """The closing break keeps the text recognisable when a client merges it with what follows."""
    text = demotable(reasoning)
    return message.with_parts([wire.text_part(text + _BREAK), *message.parts]) if text else None


def heads(message: Message) -> Iterator[tuple[bytes, int]]:
    """The digest and length of each opening of the message that could be demoted reasoning."""
    first = next((part for part in message.parts if not part.is_blank), None)
    if first is None or first.kind != "text":
        return
    hasher = sha256()
    length = 0
    for paragraph in first.text[: DEMOTION_CAP + len(_BREAK)].split(_BREAK):
        length += len(paragraph) + len(_BREAK)
        if visible := digests.squeeze(paragraph):
            hasher.update(digests.encode(visible))
            yield hasher.digest()[: digests.SIZE], length


def without_head(wire: Wire, message: Message, length: int) -> Message:
    at = next(at for at, part in enumerate(message.parts) if not part.is_blank)
    rest = message.parts[at].text[length:]
    kept = [wire.with_text(message.parts[at], rest)] if rest else []
    return message.with_parts([*message.parts[:at], *kept, *message.parts[at + 1 :]])


def without_traces(wire: Wire, message: Message, turn: Turn) -> Message:
    """Take out what a client made of this turn's state inside its public content."""
    if think_sections(message.parts):
        message = _without_folded(wire, message, turn)
    # What is left of a signature in a call id may be too short to look like one.
    if IN_CALL_ID in [piece.path for piece in turn.pieces]:
        parts = [
            wire.with_call_id(p, base_id(p.call_id)) if p.kind == "call" and p.call_id else p
            for p in message.parts
        ]
        message = message.with_parts(parts)
    return message


def _without_folded(wire: Wire, message: Message, turn: Turn) -> Message:
    reasoning = digests.squeeze(reasoning_of(turn.pieces))
    own = set(turn.own_think)
    sections = list(dict.fromkeys(think_sections(message.parts)))[:_MAX_FOLDED_SECTIONS]
    folded = {s for s in sections if think_digest(s) not in own and digests.squeeze(s) in reasoning}
    parts = []
    for part in message.parts:
        text, *rest = split_think(part.text)
        kept = [text]
        for section, after in zip(rest[::2], rest[1::2], strict=True):
            if section not in folded:
                kept += [in_think_tags(section), after]
            elif kept[-1] and not after.strip():
                kept[-1] = kept[-1].rstrip()
            else:
                kept.append(after.lstrip())
        text = "".join(kept)
        if text == part.text:
            parts.append(part)
        elif text.strip():
            parts.append(wire.with_text(part, text))
    return message.with_parts(parts)


def think_digest(section: str) -> bytes:
    return digests.digest(b"think", digests.encode(digests.squeeze(section)))
