"""Digests a turn's public content, the same way on every wire."""

import re
from hashlib import sha256

from replaystate.wires import digests
from replaystate.wires.content import hosted_identity
from replaystate.wires.message import Part
from replaystate.wires.state import base_id

_COUNTER = re.compile(r"(?:.*[_:.-]|[a-z]{0,4})\d{1,4}")
_MAX_OPENINGS = 256  # Bounds the search for a turn inside a longer run.


class CarrierHash:
    """Text and calls are digested apart, since Chat cannot interleave them."""

    __slots__ = ("_calls", "_text", "calls", "size")

    def __init__(self) -> None:
        self._text = sha256()
        self._calls = sha256()
        self.size = 0
        self.calls = 0

    def add(self, part: Part) -> None:
        self.size += part.size
        if part.kind == "text":
            self._text.update(part.essence)
        elif part.essence:
            self._calls.update(part.essence)
            self.calls += 1

    def digest(self) -> bytes:
        return digests.digest(self._text.digest(), self._calls.digest())


def carrier_of(parts: list[Part]) -> bytes:
    """Empty if the parts hold nothing that could identify a turn."""
    carrier = CarrierHash()
    for part in parts:
        carrier.add(part)
    if carrier.size:
        return carrier.digest()
    hosted = [hosted_identity(part) for part in parts if part.kind == "hosted"]
    return digests.digest(b"hosted", *hosted) if hosted else b""


def openings_of(parts: list[Part]) -> list[bytes]:
    """The carrier up to each of its parts but the last."""
    carrier = CarrierHash()
    openings = []
    for part in [part for part in parts if part.size][:-1][:_MAX_OPENINGS]:
        carrier.add(part)
        openings.append(carrier.digest())
    return openings


def hosted_ids(parts: list[Part]) -> list[bytes]:
    return [part.id_digest or digests.NO_ID for part in parts if part.kind == "hosted"]


def layout_of(parts: list[Part]) -> list[int]:
    layout, text = [], 0
    for part in parts:
        if part.kind == "text":
            text += part.size
        elif part.essence:
            layout.append(text)
    return layout


def issued_calls(parts: list[Part]) -> list[Part]:
    """Without the synthetic calls of Correct."""
    return [part for part in parts if part.kind == "call" and part.essence]


def tools_of(calls: list[Part]) -> bytes:
    return digests.digest(*(digests.encode(call.tool) for call in calls))


def call_digest(call_id: str) -> bytes:
    base = base_id(call_id)
    return digests.digest(b"call", digests.encode(base)) if base else b""


def is_counter(call_id: str) -> bool:
    """Ids such as `call_0` recur across turns and branches, so they prove nothing alone."""
    return len(call_id) < 200 and _COUNTER.fullmatch(call_id) is not None
