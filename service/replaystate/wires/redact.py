"""Removes opaque state from JSON of any wire, or of none."""

import re

from replaystate.wires.exact_json import Json, Object, dump, parse, parse_nested
from replaystate.wires.state import ID_SEPARATOR, OPAQUE_KEYS, REDACTED

# With the Vercel AI SDK's names for state.
_REDACTED_KEYS = OPAQUE_KEYS | {"redactedData", "reasoningEncryptedContent"}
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
_TYPES_WITH_DATA = ("redacted_thinking", "reasoning.encrypted")
_MAX_NESTED_STRINGS = 3
_ENCODED = re.compile(r"[\w+/=-]{24,}")

# In text, keys also come as Go spells them: `ThoughtSignature`, `ReasoningOpaque`.
_KEYS = "|".join(sorted(key.replace("_", "[ _]?") for key in _REDACTED_KEYS - {"data"}))
_IS = r"""\\*["']?\s{0,8}[:=]\s{0,8}"""
_BASE64 = r"(?:[\w+/=.:;-]|\\+/|\\+u00[23][bdBD]){16,}"

# The forms of a value, as verbose patterns. Each ends with the group that holds the state.
_QUOTED = rf"""{_IS} [\s\[]{{0,8}} b?\\*["'] (?P<quoted>{_BASE64})"""
# As errors, logfmt and Go print a string.
_BARE = r"""(?:\W{0,2}[ ]|[:=]) [\[`'"]? (?P<bare>[\w+/=-]{24,} (?:,[\w+/=-]{24,})*)"""
# Some SDKs decode state. Go prints those bytes as `[136 29]` or `[]uint8{0x88, 0x1d}`.
_NUMBERS = r"(?:\[\]\w{4,5}\{|\[) (?P<numbers>\d\w{0,3} (?:,?[ ]\d\w{0,3}){15,}+)"
# Python prints them as `b'\x88\x1d'`, and Go's slog as `"\x88\x1d"`.
_BYTES = r"""
    (?: (?:bytearray\()?b | (?=\\{0,7}".{0,40}\\[x0-3]) ) (?P<quote>\\{0,7}["'])
    (?P<doubled> (?!.{0,60}(?<!\\)\\x) )?  # Inside another string, each backslash comes twice.
    (?P<bytes> (?: (?!(?P=quote)) (?(doubled)(?:\\\\)?) (?:\\.|.) ){16,}+ )
"""

_KEYED = re.compile(
    rf"(?x) (?P<key>(?i:{_KEYS})) (?: {_IS} {_BYTES} | {_IS} {_NUMBERS} | {_QUOTED} | {_BARE} )"
)
# This needs no type, which Python's pretty printers put on another line.
_QUOTED_DATA = re.compile(rf"(?x) (?P<key>data) {_QUOTED}")
_TYPED_DATA = re.compile(rf"(?x) (?P<key>[Dd]ata) (?: {_QUOTED} | {_BARE} )")
_LIST = re.compile(
    rf"(?x) ((?i:thought_?signatures) \W{{1,12}}? \[ (?:\]string\{{)?) ((?:{_BYTES} | [^][}}])++)"
)
_ENTRY = re.compile(rf"(?x) {_BYTES} | (?<!\\) ({_BASE64})")  # Scans a run of backslashes once.
# What follows the separator in a call's id, and OpenAI's ciphertext with its Fernet header.
_UNKEYED = re.compile(rf"(?<={ID_SEPARATOR})[\w+/=-]{{8,}}|gAAAA[\w=-]{{16,}}")
# A name or a path, in snake case, capitals or camel case.
_WORDS = re.compile(r"[a-z_/.-]+|[A-Z_]+|(?:[A-Z]*+[a-z]{2,}+\d*+(?:[A-Z][a-z](?![a-z]))?[_.-]?)++")
# Each pattern above needs one of these, and looking for them is much faster.
_SIGNS = (*_EVERYDAY_KEYS, "encrypted", "redacted", "opaque", ID_SEPARATOR, "gaaaa")


def redact(data: bytes) -> bytes:
    return dump(_redact(parse(data, "json"), "", _MAX_NESTED_STRINGS))


def redact_text(text: str) -> str:
    """For text that is not JSON, or is cut: a log line, an error message, a Python repr."""
    if text.isascii() and not any(map(text.lower().__contains__, _SIGNS)):
        return text
    data = _TYPED_DATA if any(kind in text for kind in _TYPES_WITH_DATA) else _QUOTED_DATA
    text = _UNKEYED.sub(REDACTED, text)
    text = _LIST.sub(lambda found: found[1] + _ENTRY.sub(_without_state, found[2]), text)
    return data.sub(_unless_words, _KEYED.sub(_unless_words, text))


def _unless_words(found: re.Match[str]) -> str:
    is_everyday = found["key"].lower() in _EVERYDAY_KEYS
    if is_everyday and _WORDS.fullmatch(found[found.lastindex or 0]):
        return found[0]
    return _without_state(found)


def _without_state(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(found.lastindex or 0)] + REDACTED


def _redact(value: Json, parent: str, nesting: int) -> Json:
    if type(value) is dict:
        redacted = {}
        for key, child in value.items():
            name = redact_text(key) if ID_SEPARATOR in key else key
            is_opaque = key in _REDACTED_KEYS and _is_opaque(value, key, parent)
            redacted[name] = _blank(child) if is_opaque else _redact(child, key, nesting)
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


def _is_opaque(node: Object, key: str, parent: str) -> bool:
    value = node[key]
    if type(value) is dict or key not in _EVERYDAY_KEYS:
        return type(value) is not dict
    # Frameworks keep signatures in shapes of their own.
    is_signature = key == "signature" and type(value) is str and _ENCODED.fullmatch(value)
    return bool(is_signature and not _WORDS.fullmatch(value)) or _is_state(node, parent)


def _is_state(node: Object, parent: str) -> bool:
    kind = node.get("type")
    is_typed = type(kind) is str and kind.startswith(_STATE_TYPES)
    return is_typed or parent in _STATE_PARENTS or "thinking" in node


def _blank(value: Json) -> Json:
    if type(value) is list:
        return [REDACTED] * len(value)
    return REDACTED if value and type(value) is str else value
