"""Prefix binding: digests exactly what a provider checks a turn's state against."""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay.records import Turn
from replaystate.wires import digests
from replaystate.wires.base import Preamble, Wire
from replaystate.wires.content import as_bound, is_deferred
from replaystate.wires.exact_json import Json, Object, canonical
from replaystate.wires.message import Part
from replaystate.wires.piece import Piece
from replaystate.wires.placing import place


class Setting(NamedTuple):
    """The system prompt and tools. A deferred tool counts only from where it is referenced."""

    digest: bytes
    deferred: dict[str, bytes]

    @classmethod
    def of(cls, preamble: Preamble) -> "Setting":
        loaded = [tool for tool in preamble.tools if not is_deferred(tool)]
        deferred = {
            str(tool.get("name")): digests.digest(canonical(as_bound(tool, {})))
            for tool in filter(is_deferred, preamble.tools)
        }
        return cls(digests.digest(canonical(as_bound([preamble.system, loaded], {}))), deferred)


class Binding(Struct, gc=False):
    """Follows the content and the thinking of a request, as they are sent."""

    _setting: Setting
    _content: digests.Hasher
    last_thinking: bytes = b""
    compaction: bytes = b""  # The last summary that the provider wrote.

    @classmethod
    def empty(cls, setting: Setting) -> "Binding":
        return cls(setting, sha256(setting.digest))

    def copy(self) -> "Binding":
        return replace(self, _content=self._content.copy())

    @property
    def prefix(self) -> bytes:
        return self._content.digest()[: digests.SIZE]

    def add_client(self, role: Json, blocks: list[Object]) -> None:
        for block in as_bound(blocks, self._setting.deferred):
            self._content.update(canonical([role, block]))

    def add_assistant(self, parts: list[Part], opaque: list[bytes]) -> None:
        if summaries := _compactions(parts):  # The provider reads nothing before one.
            parts = parts[summaries[-1] :]
            self.compaction = digests.digest(_content_of(parts[:1], {}))
            self._content, self.last_thinking = sha256(self._setting.digest), b""
        self._content.update(_content_of(parts, self._setting.deferred))
        if opaque:
            self.last_thinking = opaque[-1]

    def admits(self, wire: Wire, turn: Turn, parts: list[Part]) -> bool:
        asked = turn.asked
        if asked is None or not asked.prefix:
            return True
        if _compactions(parts) or (self.compaction and self.compaction != asked.compaction):
            return True  # The provider accepts its own summary in place of what it replaced.
        return (
            asked.prefix == self.prefix
            and self.last_thinking in (b"", asked.followed)
            and lead_of(wire, parts, turn.pieces) == turn.lead
        )


def lead_of(wire: Wire, parts: list[Part], pieces: list[Piece]) -> bytes:
    """The digest of a turn's own content before its last block of state."""
    blocks = [piece for piece in pieces if piece.holder == "block"]
    if not blocks or (blocks[-1].offset, blocks[-1].rank) == (0, 0):
        return b""
    lead = []
    for placed in place(parts, blocks, wire.split):
        if placed is blocks[-1]:
            break
        if not isinstance(placed, Piece):
            lead.append(placed[0])
    return digests.digest(_content_of(lead, {}))


def _compactions(parts: list[Part]) -> list[int]:
    return [at for at, part in enumerate(parts) if part.replaces_history]


def _content_of(parts: Iterable[Part], deferred: dict[str, bytes]) -> bytes:
    content = []
    for part in parts:
        if part.kind == "call":
            content.append(b"\0call" + digests.encode(part.call_id) + part.essence)
        elif part.kind != "text":
            content += map(canonical, as_bound([part.block], deferred))
        elif part.text:
            content.append(b"\0text" + digests.encode(part.text))
    return b"".join(content)
