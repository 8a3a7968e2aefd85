"""Every known shape of reasoning state.

Clients carry one provider's shapes into another's requests, so all wires look for all of them.
"""

import re
from enum import IntEnum

import msgspec

from replaystate.wires import digests
from replaystate.wires.exact_json import Json, Object, dump, parse
from replaystate.wires.shapes import value_at, without

SENTINEL = "skip_thought_signature_validator"
REDACTED = "[redacted]"
ID_SEPARATOR = "__thought__"
IN_CALL_ID = ("call_id",)  # The path of a signature that follows the separator in a call's id.

PART_SIGNATURES = ("thoughtSignature", "thought_signature")
OPAQUE_KEYS = frozenset(
    {
        "signature",
        "data",
        "encrypted_content",
        "redactedContent",
        "redacted_content",
        "reasoning_opaque",
        "thoughtSignature",
        "thought_signature",
        "thought_signatures",
        "response_thought_signature",
    }
)
READABLE_KEYS = frozenset(
    {"text", "thinking", "summary", "reasoning", "reasoning_content", "reasoning_text"}
)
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

TEXT_FIELDS = (
    "reasoning",
    "reasoning_content",
    "reasoning_text",
    "reasoning_opaque",
    "encrypted_content",
    "thoughtSignature",
    "thought_signature",
    "response_thought_signature",
)
LIST_FIELDS = ("reasoning_details", "thinking_blocks", "reasoning_items", "thought_signatures")
_NESTING_FIELDS = (
    "provider_specific_fields",
    "extra_content",
    "function",
    "functionCall",
    "function_call",
)
_NESTING_LISTS = ("images", "server_side_tool_invocations")
_FIELDS = frozenset((*TEXT_FIELDS, *LIST_FIELDS, *_NESTING_FIELDS, *_NESTING_LISTS))
_BLOCK_TYPES = frozenset({"thinking", "redacted_thinking", "reasoning_content"})
_SIGNATURE_LOOK = re.compile(r"(?=.*[A-Z0-9])[\w+/=-]{16,}")


class Holder(IntEnum):
    """What a piece of state sits on."""

    BLOCK = 0  # Nothing: it is a block or an item of its own.
    MESSAGE = 1
    CARRIER = 2  # The text or call that ends at the piece's offset.
    HOSTED = 3  # The part that is neither, at the piece's offset and rank.


class Piece(msgspec.Struct, array_like=True, gc=False):
    """One value of state and where it sits. Stored records hold these: only append fields."""

    holder: Holder
    path: tuple[str, ...]  # The keys from the holder to the value. For a block, its shape.
    json: bytes
    opaque: int = 0  # The size of the opaque values in it.
    id: bytes = b""  # The digest of a Responses item's id.
    offset: int = 0  # How many calls and visible characters precede it.
    rank: int = 0  # How many hosted parts at that offset precede it.
    follower: bytes = b""  # The digest of the next item's id. Empty if no item follows.

    @property
    def shape(self) -> str:
        return self.path[0 if self.path[0] == "extra_content" else -1]

    @property
    def value(self) -> Json:
        return parse(self.json, "state")

    @property
    def is_reference(self) -> bool:
        return self.shape == "reference"

    @property
    def is_private(self) -> bool:
        """Opaque, or an id under which a provider keeps something opaque."""
        return bool(self.opaque or (self.id and self.is_summary))

    @property
    def is_summary(self) -> bool:
        """It lacks the ciphertext or signature that state of its shape comes with."""
        if self.holder is Holder.BLOCK:
            return not self.opaque and self.shape != "reasoning_text_item"
        return not self.opaque and self.path in (("thinking_blocks",), ("reasoning_details",))

    @property
    def may_trail(self) -> bool:
        """Whether providers put state of its shape after the content that it belongs to."""
        return self.shape == "reasoning_text_item" or self.shape in PART_SIGNATURES

    @property
    def is_thinking_block(self) -> bool:
        return self.shape == "thinking"

    def formats(self) -> list[str]:
        """The upstream dialects that OpenRouter names for the opaque values."""
        entries = self.value if self.shape == "reasoning_details" and self.opaque else None
        names = [value_at(entry, ("format",)) for entry in entries] if type(entries) is list else []
        return [name for name in names if type(name) is str and name != "unknown"]

    @classmethod
    def of(cls, holder: Holder, path: tuple[str, ...], value: Json) -> "Piece":
        return cls(holder, path, dump(value))


def block_shape(block: Object) -> str | None:
    """The name by which profiles know this block, if it is state and nothing else."""
    kind = block.get("type")
    if kind == "reasoning":
        return "reasoning_text_item" if block.get("content") else "reasoning_item"
    if type(kind) is str and kind in _BLOCK_TYPES:
        return "thinking_chunk" if type(block.get("thinking")) is list else kind
    if block.get("thought") is True:
        return "thought"
    if "reasoningContent" in block:
        content = block["reasoningContent"]
        if type(content) is dict and "redactedContent" in content:
            return "redactedContent"
        return "signedReasoningText" if opaque_values(content) else "reasoningText"
    return None


def without_opaque(block: Object) -> Object | None:
    """A block that a client wrote, less any state that it copied there. None if that is all."""
    if block_shape(block) and opaque_values(block):
        return None
    for key in PART_SIGNATURES:
        if key in block and opaque_values(block[key], key):
            return without(block, *PART_SIGNATURES)
    return block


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


def reasoning_of(pieces: list[Piece]) -> str:
    """All readable reasoning, once: gateways repeat it in several fields of one message."""
    blocks: list[str] = []
    copies: list[str] = []
    for piece in pieces:
        texts = readable_values(piece.value, piece.path[-1])
        if piece.holder is Holder.BLOCK:
            blocks += ["".join(texts)] if texts and piece.shape == "thinking_chunk" else texts
        elif texts:
            copies.append("\n\n".join(texts))
    texts = list(dict.fromkeys(filter(None, ("\n\n".join(blocks), *copies))))
    if 1 < len(texts) <= len(_FIELDS):
        squeezed = {digests.squeeze(text): text for text in reversed(texts)}
        whole = [t for s, t in squeezed.items() if not any(s in o and s != o for o in squeezed)]
        texts = [text for text in texts if text in whole]
    return "\n\n".join(texts)
