"""Every known shape of reasoning state.

Clients carry one provider's shapes into another's requests, so all wires look for all of them.
"""

import re

from replaystate.wires.exact_json import Json, Object

SENTINEL = "skip_thought_signature_validator"
REDACTED = "[redacted]"
ID_SEPARATOR = "__thought__"
IN_CALL_ID = ("call_id",)  # The path of a signature that follows the separator in a call's id.

PART_SIGNATURES = ("thoughtSignature", "thought_signature")
# The fields in which a message or a part holds state.
_OPAQUE_FIELDS = (
    *PART_SIGNATURES,
    "response_thought_signature",
    "encrypted_content",
    "reasoning_opaque",
)
_READABLE_FIELDS = ("reasoning", "reasoning_content", "reasoning_text")
TEXT_FIELDS = (*_OPAQUE_FIELDS, *_READABLE_FIELDS)
LIST_FIELDS = (
    "reasoning_details",
    "thinking_blocks",
    "reasoning_items",
    "reasoningContentBlocks",
    "thought_signatures",
)
# The keys of the values inside state.
OPAQUE_KEYS = frozenset(
    {
        *_OPAQUE_FIELDS,
        "thought_signatures",
        "signature",
        "data",
        "redactedContent",
        "redacted_content",
    }
)
READABLE_KEYS = frozenset({*_READABLE_FIELDS, "text", "thinking", "summary"})

NOT_SIGNATURES = frozenset(
    {
        "",
        REDACTED,
        SENTINEL,
        "context_engineering_is_the_way_to_go",
        "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I",
        "Y29udGV4dF9lbmdpbmVlcmluZ19pc190aGVfd2F5X3RvX2dv",
    }
)
"""Stand where a signature would, and are none: sentinels, also in base64, and Redact's mark."""

_BLOCK_TYPES = frozenset({"thinking", "redacted_thinking", "reasoning_content"})
_SIGNATURE_LOOK = re.compile(r"(?=.*[A-Z0-9])[\w+/=-]{16,}")


def block_shape(block: Object) -> str | None:
    """The name by which profiles know this block, if it is state and nothing else."""
    kind = block.get("type")
    if kind == "reasoning":
        return "reasoning_text_item" if block.get("content") else "reasoning_item"
    if type(kind) is str and kind in _BLOCK_TYPES:
        return "thinking_chunk" if type(block.get("thinking")) is list else kind
    if block.get("thought") is True:
        return None if block.get("functionCall") or block.get("function_call") else "thought"
    if "reasoningContent" in block:
        content = block["reasoningContent"]
        if type(content) is dict and "redactedContent" in content:
            return "redactedContent"
        return "signedReasoningText" if opaque_values(content) else "reasoningText"
    return None


def is_misplaced(block: Object) -> bool:
    """Whether a client's block is state. Gemini takes a client's text that is marked as thought."""
    shape = block_shape(block)
    return shape is not None and (shape != "thought" or bool(opaque_values(block)))


def base_id(call_id: str) -> str:
    """What a call and its result share, whichever of them holds a signature."""
    return call_id.partition(ID_SEPARATOR)[0]


def public_id(call_id: str, *, signed: bool = False) -> str:
    """A call id without the signature that LiteLLM appends. `signed` vouches that it has one."""
    base, _, suffix = call_id.partition(ID_SEPARATOR)
    is_state = suffix and (signed or suffix == REDACTED or _SIGNATURE_LOOK.match(suffix))
    return base if is_state else call_id


def opaque_values(value: Json, key: str = "") -> list[str]:
    found = _strings(value, key, OPAQUE_KEYS)
    return [text for text in found if len(text) > 64 or text.rstrip("=") not in NOT_SIGNATURES]


def readable_values(value: Json, key: str = "") -> list[str]:
    return [text for text in _strings(value, key, READABLE_KEYS) if text and not text.isspace()]


def _strings(value: Json, key: str, wanted: frozenset[str]) -> list[str]:
    if type(value) is str:
        return [value] if key in wanted else []
    found: list[str] = []
    if type(value) is dict:
        for name, child in value.items():
            if name in wanted or type(child) is not str:
                found += _strings(child, name, wanted)
    elif type(value) is list:
        for child in value:
            found += _strings(child, key, wanted)
    return found
