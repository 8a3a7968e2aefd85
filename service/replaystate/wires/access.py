"""Typed access to provider JSON. A value of the wrong type is an error that names its key."""

from typing import TypeVar

from replaystate.wires.errors import WrongShape
from replaystate.wires.exact_json import Json, Object

_T = TypeVar("_T")


def text_at(node: Object, key: str) -> str:
    value = node.get(key)
    return value if type(value) is str else _unset(key, value, "a string", "")


def index_at(node: Object, key: str) -> int:
    value = node.get(key)
    return value if type(value) is int else _unset(key, value, "an integer", 0)


def object_at(node: Object, key: str) -> Object:
    value = node.get(key)
    return value if type(value) is dict else _unset(key, value, "an object", {})


def objects_at(node: Object, key: str) -> list[Object]:
    entries = node.get(key)
    if type(entries) is not list:
        return _unset(key, entries, "a list", [])
    for entry in entries:
        if type(entry) is not dict:
            raise WrongShape(f"{key}[{entries.index(entry)}]", "must be an object", entries)
    return entries


def spelled(node: Object, camel: str, snake: str) -> str:
    """The key that `node` uses, where a format allows both."""
    return snake if node.get(camel) is None and snake in node else camel


def without(node: Object, *keys: str) -> Object:
    return {key: value for key, value in node.items() if key not in keys}


def without_nulls(node: Object) -> Object:
    """SDKs write null for every field that is not set."""
    return {key: value for key, value in node.items() if value is not None}


def value_at(node: Json, path: tuple[str, ...]) -> Json:
    for key in path:
        node = node.get(key) if type(node) is dict else None
    return node


def _unset(key: str, value: Json, expected: str, empty: _T) -> _T:
    if value is not None:
        raise WrongShape(key, f"must be {expected}", value)
    return empty
