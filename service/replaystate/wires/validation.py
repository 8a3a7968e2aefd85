"""Refuses state in an answer that no provider would take back."""

from replaystate.wires.errors import MalformedState
from replaystate.wires.exact_json import Json, parse
from replaystate.wires.piece import Piece
from replaystate.wires.state import LIST_FIELDS, OPAQUE_KEYS, READABLE_KEYS, TEXT_FIELDS

_OBJECTS = ("reasoningContent", "reasoningText")
_STRINGS_OR_ENTRIES = READABLE_KEYS | {"content"}


def check_state(piece: Piece) -> None:
    value, name = parse(piece.json, "state"), piece.path[-1]  # A stream may nest it too deep.
    if piece.holder != "block":
        if name in TEXT_FIELDS and type(value) is not str:
            raise MalformedState(name, "must be a string", value)
        _check(name, value)
        return
    _check("", value)
    if name == "redacted_thinking" and not piece.opaque:
        raise MalformedState("type", "says `redacted_thinking`, and there is no `data`", name)
    if value.get("type") == "reasoning" and type(value.get("summary")) is str:
        raise MalformedState("summary", "must be a list", value["summary"])


def _check(key: str, value: Json) -> None:
    if value is None:
        return
    if key in LIST_FIELDS or (key in _STRINGS_OR_ENTRIES and type(value) is list):
        kind, kinds = (str, "strings") if key in OPAQUE_KEYS else (dict, "objects")
        if type(value) is not list or any(type(entry) is not kind for entry in value):
            raise MalformedState(key, f"must be a list of {kinds}", value)
        for entry in value:
            _check("", entry)
    elif key in OPAQUE_KEYS or key in READABLE_KEYS:
        if type(value) is not str:
            raise MalformedState(key, "must be a string", value)
    elif type(value) is dict:
        for name, child in value.items():
            if name in _OBJECTS or name in _STRINGS_OR_ENTRIES or name in OPAQUE_KEYS:
                _check(name, child)
    elif key in _OBJECTS:
        raise MalformedState(key, "must be an object", value)
