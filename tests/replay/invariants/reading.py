"""Reads history items of any wire as one flat list of atoms, whatever their grouping."""

import re
from typing import NamedTuple

from tests.replay.invariants.exact import spell

SENTINEL = "skip_thought_signature_validator"
_DERIVED = re.compile(r"(<think>.*?</think>|why\d+\.\d+ .*? so;)\s*", re.DOTALL)
_STATE_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "thinking_blocks",
    "encrypted_content",
    "provider_specific_fields",
    "extra_content",
    "thoughtSignature",
    "thought_signature",
)


class Atom(NamedTuple):
    """Public kinds are "user", "letter", "call", "result" and "novel". The others are "state",
    "demoted", "folded", "placeholder" and "sentinel". State on a part stands before it."""

    kind: str
    value: object

    @property
    def is_public(self):
        return self.kind in ("user", "letter", "call", "result", "novel")


def atoms(items):
    return [atom for item in items for atom in _item(item)]


def _item(item):
    role = item.get("role")
    if role in (None, "tool"):
        yield from _block(item, role)
        return
    yield from _fields(item)
    content = item.get("parts", item.get("content")) or []
    for block in [{"text": content}] if isinstance(content, str) else content:
        yield from _block(block, role)
    for call in item.get("tool_calls", []):
        yield from _block(call, role)


def _fields(holder):
    for name in _STATE_FIELDS:
        if name in holder:
            yield _state(
                {name.replace("_s", "S") if name.startswith("thought") else name: holder[name]}
            )


def _state(value):
    text = spell(value)
    if SENTINEL in text:
        return Atom("sentinel", value)
    if value == {"reasoning_content": " "} or '"type":"reasoning_text","text":" "' in text:
        return Atom("placeholder", value)
    return Atom("state", value)


def _block(block, role):
    kind = block.get("type")
    if kind in ("reasoning", "thinking", "redacted_thinking") or block.keys() & {
        "thought",
        "reasoningContent",
    }:
        yield _state(block)
        return
    yield from _fields(block)
    if "novel" in block:
        yield Atom("novel", block["novel"])
    elif "text" in block and role == "user":
        yield Atom("user", block["text"])
    elif "text" in block:
        yield from _text(block["text"])
    else:
        yield from _call_or_result(block)


def _text(text):
    for at, stretch in enumerate(_DERIVED.split(text)):
        if at % 2:
            yield Atom("folded" if stretch.startswith("<") else "demoted", stretch)
        else:
            yield from (Atom("letter", letter) for letter in stretch)


def _call_or_result(block):
    wrappers = ("function", "functionCall", "function_call", "functionResponse", "toolUse")
    flat = dict(block)
    for wrapper in (*wrappers, "toolResult"):
        flat |= block.get(wrapper, {})
    names = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
    call_id, mark, signature = next((flat[n] for n in names if n in flat), "").partition(
        "__thought__"
    )
    if outputs := [flat[name] for name in ("output", "content", "response") if name in flat]:
        yield Atom("result", (call_id, outputs))
        if signature:
            yield Atom("signed result", mark + signature)
        return
    if signature:
        yield _state(mark + signature)
    arguments = [flat[name] for name in ("arguments", "input", "args") if name in flat]
    yield Atom("call", (call_id, flat["name"], arguments))


def unknown_fields(node):
    """The generated fields that no wire knows, wherever they are."""
    if isinstance(node, list):
        return {found for child in node for found in unknown_fields(child)}
    if not isinstance(node, dict):
        return set()
    own = {(key, spell(value)) for key, value in node.items() if key.startswith("x_")}
    return own | unknown_fields(list(node.values()))
