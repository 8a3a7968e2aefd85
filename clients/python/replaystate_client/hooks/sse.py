"""The framings of streams in text: server-sent events, and Gemini's JSON array."""

import json
import re
from collections.abc import Sequence

import httpx2

from .wires import DONE

_BLANK_LINES = (b"\n\n", b"\r\r", b"\n\r\n")
_STRUCTURE = re.compile(rb'\\.|["{}]', re.DOTALL)


class ServerSentEvents:
    def __init__(self) -> None:
        self._pending = bytearray()
        self._named = False
        self._done = False

    def feed(self, chunk: bytes | None) -> list[bytes]:
        # httpx2's parser pulls from a response, so it is given whole events as they complete.
        unseen = max(len(self._pending) - 2, 0)
        self._pending += b"\n\n" if chunk is None else chunk
        ends = [at + len(b) for b in _BLANK_LINES if (at := self._pending.rfind(b, unseen)) >= 0]
        if not ends:
            return []
        whole = httpx2.Response(
            200,
            headers={"content-type": "text/event-stream"},
            content=bytes(self._pending[: max(ends)]),
            request=_NO_REQUEST,
            default_encoding="utf-8-sig",
        )
        del self._pending[: max(ends)]
        events = list(httpx2.EventSource(whole, max_event_size=None))
        payloads = [data for event in events if (data := event.data.strip().encode())]
        self._named |= any(event.event != "message" for event in events)
        self._done |= DONE in payloads
        return payloads

    def encode(self, events: Sequence[bytes]) -> bytes:
        lines = []
        for event in events:
            if event == DONE:
                continue
            if self._named and (name := json.loads(event).get("type")):
                lines.append(f"event: {name}\n".encode())
            lines += [b"data: %s\n" % line for line in event.splitlines()] + [b"\n"]
        return b"".join(lines) + (b"data: [DONE]\n\n" if self._done else b"")


class JsonArray:
    """What `streamGenerateContent` sends without `alt=sse`. Each object is cut out as it closes."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._scanned = self._start = self._depth = 0
        self._quoted = False

    def feed(self, chunk: bytes | None) -> list[bytes]:
        self._pending += chunk or b""
        events = []
        for found in _STRUCTURE.finditer(self._pending, self._scanned):
            token, self._scanned = found[0], found.end()
            if token == b'"':
                self._quoted = not self._quoted
            elif token == b"{" and not self._quoted:
                self._start = self._start if self._depth else found.start()
                self._depth += 1
            elif token == b"}" and not self._quoted:
                self._depth -= 1
                if not self._depth:
                    events.append(bytes(self._pending[self._start : found.end()]))
        # A backslash at the very end may escape the next chunk's first byte.
        self._scanned = max(self._scanned, len(self._pending) - 1)
        return events

    def encode(self, events: Sequence[bytes]) -> bytes:
        return b"[%s]" % b",".join(events)


_NO_REQUEST = httpx2.Request("POST", "/")
