"""Public content in the forms in which it is compared. Stored digests depend on all of them."""

from replaystate.wires import digests
from replaystate.wires.access import without, without_nulls
from replaystate.wires.exact_json import Json, Object, canonical
from replaystate.wires.message import Part

_NOT_BOUND = frozenset({"cache_control", "cachePoint", "caller"})
_SPELLING = b"_-+/="


def essence(content: Json) -> bytes:
    """What a client said, whatever blocks it is in and wherever its cache markers stand."""
    if type(content) is str:
        return digests.encode(content)
    if type(content) is list:
        return b"".join(map(essence, content))
    if type(content) is not dict:
        return b"" if content is None else canonical(content)
    if type(content.get("text")) is str:
        return digests.encode(content["text"])
    return b"" if "cachePoint" in content else canonical(without(content, "cache_control"))


def as_bound(value: Json, deferred: dict[str, bytes]) -> Json:
    """What Claude checks a thinking block against. `deferred` has a digest of each deferred tool.

    Tool inputs and schemas are data, and are not entered.
    """
    if type(value) is list:
        return [bound for entry in value if (bound := as_bound(entry, deferred))]
    if type(value) is not dict:
        return value
    kept = {key: v for key, v in value.items() if v is not None and key not in _NOT_BOUND}
    if type(kept.get("content")) is str:
        kept["content"] = [{"type": "text", "text": kept["content"]}]
    for key in ("content", "tool_references"):
        if key in kept:
            kept[key] = as_bound(kept[key], deferred)
    if kept.get("type") == "tool_reference":
        kept["definition"] = deferred.get(str(kept.get("tool_name")))
    return None if kept == {"type": "text", "text": ""} else kept


def is_deferred(tool: Object) -> bool:
    return bool(tool.get("defer_loading"))


def hosted_identity(part: Part) -> bytes:
    """What stands for a part that is neither text nor a call: its id, or else its content."""
    if identifier := part.call_id or part.item_id:
        return digests.encode(identifier)
    # Blind to the nulls, snake_case and base64url that SDKs turn media parts into.
    fields = without_nulls(part.block).items()
    block = {key: without_nulls(value) if type(value) is dict else value for key, value in fields}
    return canonical(block).translate(None, _SPELLING).lower()


def compaction_digests(part: Part) -> list[bytes]:
    blob = part.block.get("encrypted_content")
    found = [digests.of_opaque(blob)] if type(blob) is str and blob else []
    return [*found, part.id_digest] if part.id_digest else found
