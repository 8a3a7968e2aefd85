"""OpenRouter's additions to the formats that it relays."""

import re

from replaystate.wires.exact_json import Object
from replaystate.wires.message import Message
from replaystate.wires.piece import Piece
from replaystate.wires.state import SENTINEL, readable_values

_DETAILS = ("reasoning_details",)
_PLAIN = ("reasoning", "reasoning_content")
_SLUGS = {"google": "googlevertex"}  # Where an answer's name is not the request's slug.


def upstream_of(response: Object) -> str:
    name = response.get("provider")
    return _slug(name) if type(name) is str else ""


def pinned_upstreams(fields: Object) -> tuple[str, ...]:
    routing = fields.get("provider")
    if type(routing) is not dict:
        return ()
    names = routing.get("only") or (
        routing.get("allow_fallbacks") is False and routing.get("order")
    )
    return tuple(_slug(name) for name in names if type(name) is str) if type(names) is list else ()


def with_sentinel_detail(message: Message, pieces: list[Piece]) -> list[Piece]:
    """The pieces, with Gemini's sentinel for the first call after any other details."""
    own = [piece.parse() for piece in pieces if piece.path == _DETAILS]
    entries = own[0] if own else message.shell.get(*_DETAILS)
    sentinel = {
        "type": "reasoning.encrypted",
        "data": SENTINEL,
        "id": message.calls[0].call_id,
        "format": "google-gemini-v1",
        "index": 0,
    }
    others = [e for e in entries if e != sentinel] if type(entries) is list else []
    details = Piece.of("message", _DETAILS, [*others, sentinel])
    return [*(piece for piece in pieces if piece.path != _DETAILS), details]


def without_copies(pieces: list[Piece]) -> list[Piece]:
    """Reasoning once, where a plain field only repeats an entry of the details."""
    if not any(piece.shape in _PLAIN for piece in pieces):
        return pieces
    details = next((piece for piece in pieces if piece.shape in _DETAILS), None)
    texts = readable_values(details.parse()) if details else []
    return [piece for piece in pieces if piece.shape not in _PLAIN or piece.parse() not in texts]


def _slug(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]", "", name[:64].partition("/")[0].lower())
    return _SLUGS.get(slug, slug)
