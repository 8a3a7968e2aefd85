"""Takes state out of the fields of a message or a part, however nested, and puts it back."""

from collections.abc import Callable

from replaystate.wires.access import without
from replaystate.wires.exact_json import Json, Object
from replaystate.wires.state import (
    LIST_FIELDS,
    TEXT_FIELDS,
    block_shape,
    opaque_values,
    public_id,
)

Taken = list[tuple[tuple[str, ...], Json]]

EXTRAS = "provider_specific_fields"
_NESTING_FIELDS = (
    EXTRAS,
    "extra_content",
    "function",
    "functionCall",
    "function_call",
    "functionResponse",
    "function_response",
)
_NESTING_LISTS = ("images", "server_side_tool_invocations")
_FIELDS = frozenset((*TEXT_FIELDS, *LIST_FIELDS, *_NESTING_FIELDS, *_NESTING_LISTS))


def take_fields(node: Object, *, is_extras: bool = False) -> tuple[Object, Taken]:
    """Split a message or a part into what is public, and its state fields by path.

    LiteLLM's extras hold copies of what the provider sent under ever new names, so there a field
    is also known by its value.
    """
    if _FIELDS.isdisjoint(node) and not is_extras:
        return node, []
    public: Object = {}
    taken: Taken = []
    for key, value in node.items():
        if key in _FIELDS:
            rest, found = _split_field(key, value)
        else:
            rest, found = _split_copy(key, value) if is_extras else (value, [])
        taken += [((key, *path), state) for path, state in found]
        if rest or not found:
            public[key] = rest
    return (public if taken else node), taken


def without_state_in_extras(node: Object) -> Object:
    """LiteLLM repeats an answer's state beside its items or its message."""
    extras = node.get(EXTRAS)
    return node | {EXTRAS: take_fields(extras, is_extras=True)[0]} if type(extras) is dict else node


def without_signed_id(item: Object) -> Object:
    """LiteLLM makes a Responses item's id from its call's, signature and all."""
    item_id = item.get("id")
    public = public_id(item_id) if type(item_id) is str else item_id
    return item if public == item_id else item | {"id": public}


def without_copied_state(node: Object) -> Object:
    """A client's message or block, less any opaque state that the client copied onto it."""
    node = without_signed_id(node)
    public, taken = take_fields(node)
    for path, value in taken:
        # In what a client sends, that field is conversation.
        if path != ("encrypted_content",) and opaque_values(value, path[-1]):
            return public
    return node


def _split_copy(key: str, value: Json) -> tuple[Json, Taken]:
    if type(value) is list:
        return _split_list(value, lambda entry: type(entry) is not dict or not block_shape(entry))
    is_block = type(value) is dict and (block_shape(value) or block_shape({key: value}))
    is_signature = key == "signature" and type(value) is str
    return (None, [((), value)]) if is_block or is_signature else (value, [])


def _split_list(entries: list[Json], is_public: Callable[[Json], bool]) -> tuple[Json, Taken]:
    """The state is the whole list, so that it returns in its order."""
    public = list(filter(is_public, entries))
    return public, [] if len(public) == len(entries) else [((), entries)]


def _is_tool_run(detail: Json) -> bool:
    return type(detail) is dict and detail.get("type") == "reasoning.server_tool_call"


def _split_field(key: str, value: Json) -> tuple[Json, Taken]:
    if value is None:
        return None, []
    if key == "reasoning_details" and type(value) is list and value:
        return _split_list(value, _is_tool_run)
    if key in _NESTING_LISTS:
        if type(value) is not list:
            return value, []
        split = [take_fields(entry) if type(entry) is dict else (entry, []) for entry in value]
        found = [((str(at), *path), v) for at, (_, own) in enumerate(split) for path, v in own]
        return [public for public, _ in split], found
    if key not in _NESTING_FIELDS:
        return None, [((), value)]
    if type(value) is not dict:
        return value, []
    if key != "extra_content":
        return take_fields(value, is_extras=key == EXTRAS)
    signed = [name for name, v in value.items() if type(v) is dict and "thought_signature" in v]
    return without(value, *signed), [((name,), value[name]) for name in signed]


def put_field(node: Object, path: tuple[str, ...], value: Json) -> Object:
    """A copy with the value at this path. A path into a list entry that is gone changes nothing."""
    key, inner = path[0], node.get(path[0])
    if key in _NESTING_LISTS:
        at = int(path[1])
        if type(inner) is not list or at >= len(inner) or type(inner[at]) is not dict:
            return node
        value = [*inner[:at], put_field(inner[at], path[2:], value), *inner[at + 1 :]]
    elif len(path) > 1:
        value = put_field(inner if type(inner) is dict else {}, path[1:], value)
    return node | {key: value}
