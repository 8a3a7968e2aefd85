"""An assistant message as every wire sees it: public parts, and the state between and on them."""

import re
from itertools import islice, pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from replaystate.wires import digests
from replaystate.wires.exact_json import Json, Object, canonical, parse_nested
from replaystate.wires.piece import Piece

SYNTHETIC_ID_PREFIX = "rsfix"
_THINK, _END_THINK = "<think>", "</think>"
_VISIBLE = re.compile(r"\S")


# This, `Holder` and `Fit` are not enums, whose members are slow to look up on Python 3.11.
Kind = Literal[
    "text",
    "call",
    "hosted",  # Anything else: a hosted tool's run, an image, an unknown block.
    "compaction",
    "reference",  # Stands for public content that the provider has stored.
]


class Part(Struct, gc=False):
    kind: Kind
    block: Object  # Without state.
    text: str = ""
    call_id: str = ""
    item_id: str = ""
    essence: bytes = b""  # What it adds to the carrier. A synthetic call adds nothing.
    size: int = 0  # What it adds to the offset.
    tool: str = ""
    id_digest: bytes = b""  # Of `item_id`. The reader fills it in.

    @classmethod
    def of_text(cls, block: Object, text: str, item_id: str = "") -> "Part":
        visible = digests.squeeze(without_think(text) if _THINK in text else text)
        return cls("text", block, text, "", item_id, digests.encode(visible), len(visible))

    @classmethod
    def of_call(
        cls, block: Object, call_id: str, name: str, arguments: Json, item_id: str = ""
    ) -> "Part":
        if call_id.startswith(SYNTHETIC_ID_PREFIX):
            return cls("call", block, "", call_id, item_id)
        if type(arguments) is str:
            arguments = parse_nested(arguments) if arguments.strip() else None
        essence = canonical([name, {} if arguments in (None, []) else arguments])
        return cls("call", block, "", call_id, item_id, essence, 1, name)

    @property
    def is_blank(self) -> bool:
        return self.kind == "text" and not self.text

    @property
    def is_synthetic(self) -> bool:
        """A call that Correct made up."""
        return self.kind == "call" and not self.essence

    @property
    def replaces_history(self) -> bool:
        """The provider's summary of all before it. On Claude's wires it is a hosted part."""
        return self.block.get("type") == "compaction"

    def cut(self, sizes: list[int]) -> list[str]:
        """The text, cut after each of these counts of visible characters."""
        if _THINK in self.text:
            return [self.text]
        visible = _VISIBLE.finditer(self.text)
        steps = (size - before - 1 for before, size in pairwise([0, *sizes]))
        ends = [next(islice(visible, step, None)).end() for step in steps]
        return [self.text[start:end] for start, end in pairwise([0, *ends, len(self.text)])]


class Message(Struct, gc=False):
    """One or more history items, read as a whole."""

    sources: list[Object]
    shell: Object = {}  # The public fields around the parts.
    parts: list[Part] = []
    pieces: list[Piece] = []
    fillers: list[Piece] = []  # Sentinels, placeholders, empty fields.
    opaque: list[bytes] = []  # A digest of each opaque value.
    refers: bool = False  # Some part is a reference.
    edited: bool = False  # The parts and shell no longer add up to the sources.

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind == "call"]

    @property
    def is_empty(self) -> bool:
        return all(part.is_blank for part in self.parts)

    @property
    def has_carrier(self) -> bool:
        """Whether it has text or calls."""
        return any(part.size for part in self.parts)

    @property
    def hosted_count(self) -> int:
        return sum(part.kind == "hosted" for part in self.parts)

    def with_parts(self, parts: list[Part]) -> "Message":
        return replace(self, parts=parts, edited=True)


def split_think(text: str) -> list[str]:
    """Text and `<think>` sections, in turn. The sections lose their tags."""
    segments = []
    at = 0
    while (start := text.find(_THINK, at)) >= 0 and (end := text.find(_END_THINK, start)) >= 0:
        segments += [text[at:start], text[start + len(_THINK) : end]]
        at = end + len(_END_THINK)
    return [*segments, text[at:]]


def without_think(text: str) -> str:
    return "".join(split_think(text)[::2])


def in_think_tags(section: str) -> str:
    return _THINK + section + _END_THINK


def without_think_tags(text: str) -> str:
    return text.replace(_THINK, "").replace(_END_THINK, "")


def think_sections(parts: list[Part]) -> list[str]:
    return [text for part in parts if _THINK in part.text for text in split_think(part.text)[1::2]]
