"""Typed access to provider JSON. A value of the wrong type is an error that names its key."""

from typing import TypeVar

from replaystate.wires.errors import WrongShape
from replaystate.wires.exact_json import Json, Object

_T = TypeVar("_T", str, int, list[Json], Object)


def text_at(node: Object, key: str) -> str:
    return _typed(node, key, "", "a string")


def index_at(node: Object, key: str) -> int:
    return _typed(node, key, 0, "an integer")


def object_at(node: Object, key: str) -> Object:
    return _typed(node, key, Object(), "an object")


def objects_at(node: Object, key: str) -> list[Object]:
    entries = _typed(node, key, list[Json](), "a list")
    for index, entry in enumerate(entries):
        if type(entry) is not dict:
            raise WrongShape(f"{key}[{index}]", "must be an object", entries)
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


def _typed(node: Object, key: str, empty: _T, expected: str) -> _T:
    value = node.get(key)
    if value is None:
        return empty
    if type(value) is not type(empty):
        raise WrongShape(key, f"must be {expected}", value)
    return value
