"""Removes opaque state from JSON of any wire, or of none."""

import re

from replaystate.wires.exact_json import Json, Object, dump, parse, parse_nested
from replaystate.wires.state import ID_SEPARATOR, OPAQUE_KEYS, REDACTED

# `data` and `signature` are everyday keys, and state only in these places.
_EVERYDAY_KEYS = frozenset({"data", "signature"})
_STATE_TYPES = ("thinking", "redacted_thinking", "signature_delta", "reasoning", "compaction")
_STATE_PARENTS = frozenset(
    {
        "reasoningText",
        "reasoningContent",
        "reasoning_content",
        "reasoning_details",
        "thinking_blocks",
    }
)
_MAX_NESTED_STRINGS = 3

_IN_CALL_ID = re.compile(rf"(?<={ID_SEPARATOR})[\w+/=-]{{8,}}")
_KEY_END = r"""\\*["']?\s{0,8}[:=][\s\[]{0,8}"""
_BASE64 = r"(?:[\w+/=.:;-]|\\+/|\\+u00[23][bdBD]){16,}"
_QUOTED_IN_TEXT = re.compile(
    rf"""((?:{"|".join(sorted(OPAQUE_KEYS))}){_KEY_END}b?\\*["']){_BASE64}"""
)
_LIST_IN_TEXT = re.compile(r"(thought_signatures\W{1,12}?\[)([^][]+)")
_ENTRY = re.compile(rf"(?<!\\){_BASE64}")  # A run of backslashes is scanned only once.
# google-genai and boto3 decode state, so Python prints it as a literal of raw bytes.
_BYTES_IN_TEXT = re.compile(
    rf"""((?:{"|".join(sorted(OPAQUE_KEYS - {"data"}))}){_KEY_END}b(["']))"""
    r"(?:(?!\2)[^\\\n]|\\.){16,}+"
)
# As errors, logfmt and Go print it. OpenAI's ciphertext needs no key: it has the Fernet header.
_BARE_IN_TEXT = re.compile(
    r"(?=gAAAA)[\w=-]{21,}"
    r"|((?i:(?:encrypted|redacted)[ _]?content|signature|reasoning_opaque)(?:\W{0,2} |[:=])[`'\"]?)"
    r"[\w+/=-]{24,}"
)
# Each pattern above needs one of these, and looking for them is four times as fast.
_SIGNS = (*{key.lower() for key in OPAQUE_KEYS}, ID_SEPARATOR, "gaaaa", "encrypted", "redacted")


def redact(data: bytes) -> bytes:
    return dump(_redact(parse(data, "json"), "", _MAX_NESTED_STRINGS))


def redact_text(text: str) -> str:
    """For text that is not JSON, or is cut: a log line, an error message, a Python repr."""
    if text.isascii() and not any(map(text.lower().__contains__, _SIGNS)):
        return text
    text = _IN_CALL_ID.sub(REDACTED, text)
    text = _LIST_IN_TEXT.sub(lambda found: found[1] + _ENTRY.sub(REDACTED, found[2]), text)
    for pattern in _BYTES_IN_TEXT, _QUOTED_IN_TEXT, _BARE_IN_TEXT:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def _redact(value: Json, parent: str, nesting: int) -> Json:
    if type(value) is dict:
        redacted = {}
        for key, child in value.items():
            is_opaque = (
                key in OPAQUE_KEYS
                and type(child) is not dict
                and (key not in _EVERYDAY_KEYS or _is_state(value, parent))
            )
            redacted[key] = _blank(child) if is_opaque else _redact(child, key, nesting)
        return redacted
    if type(value) is list:
        entries = []
        for child in value:
            entries.append(_redact(child, parent, nesting))
        return entries
    if type(value) is not str:
        return value
    if nesting and value.lstrip().startswith(("{", "[")):
        inner = parse_nested(value)
        if inner is not value:
            cleaned = dump(_redact(inner, parent, nesting - 1))
            return value if cleaned == dump(inner) else cleaned.decode()
    return redact_text(value)


def _is_state(node: Object, parent: str) -> bool:
    kind = node.get("type")
    is_typed = type(kind) is str and kind.startswith(_STATE_TYPES)
    return is_typed or parent in _STATE_PARENTS or "thinking" in node


def _blank(value: Json) -> Json:
    if type(value) is list:
        return [REDACTED] * len(value)
    return REDACTED if value and type(value) is str else value
