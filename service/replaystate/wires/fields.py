"""Takes state out of the fields of a message or a part, however nested, and puts it back."""

from replaystate.wires.access import without
from replaystate.wires.exact_json import Json, Object
from replaystate.wires.state import LIST_FIELDS, TEXT_FIELDS

_NESTING_FIELDS = (
    "provider_specific_fields",
    "extra_content",
    "function",
    "functionCall",
    "function_call",
)
_NESTING_LISTS = ("images", "server_side_tool_invocations")
_FIELDS = frozenset((*TEXT_FIELDS, *LIST_FIELDS, *_NESTING_FIELDS, *_NESTING_LISTS))


def take_fields(node: Object) -> tuple[Object, list[tuple[tuple[str, ...], Json]]]:
    """Split a message or a part into what is public, and its state fields by path."""
    if _FIELDS.isdisjoint(node):
        return node, []
    public: Object = {}
    taken: list[tuple[tuple[str, ...], Json]] = []
    for key, value in node.items():
        rest, found = _split_field(key, value) if key in _FIELDS else (value, [])
        taken += [((key, *path), state) for path, state in found]
        if rest or not found:
            public[key] = rest
    return (public if taken else node), taken


def _split_field(key: str, value: Json) -> tuple[Json, list[tuple[tuple[str, ...], Json]]]:
    if value is None:
        return None, []
    if key == "reasoning_details" and type(value) is list and value:
        # These entries record a tool run, so they are conversation.
        runs = [
            e for e in value if type(e) is dict and e.get("type") == "reasoning.server_tool_call"
        ]
        return runs, [] if len(runs) == len(value) else [((), value)]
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
        return take_fields(value)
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
