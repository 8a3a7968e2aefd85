"""Carries a streamed answer to the application, and to Capture before its terminal event."""

from collections.abc import Sequence
from typing import Protocol

from .._replicas import MAX_MESSAGE_BYTES
from ..errors import LimitError, ReplayStateError
from .exchange import Exchange
from .wires import Signal, signal_of

_BLANK = b" \t\r\n\xef\xbb\xbf"  # With the bytes of a byte order mark.


class Source(Protocol):
    async def read(self) -> bytes | None:
        """The next chunk, or None at the end."""

    async def close(self) -> None: ...


class Framing(Protocol):
    """How a stream's JSON payloads are laid out in its bytes."""

    def feed(self, chunk: bytes | None) -> list[bytes]:
        """The payloads that this chunk completes. None stands for the end."""

    def encode(self, events: Sequence[bytes]) -> bytes: ...


class Relay:
    """A `Source` that passes another on, once `start` has returned."""

    def __init__(self, exchange: Exchange, source: Source, framing: Framing) -> None:
        self._exchange = exchange
        self._source = source
        self._framing = framing
        self._events: list[bytes] = []
        self._size = 0
        self._error: bytes | None = None
        self._finishing = False
        self._settled = False
        self._held = b""
        self._holds_all = False

    async def start(self) -> bytes | None:
        """Reads the first chunk, or all in strict mode. Returns an error event found in that.

        The application has nothing yet, so the caller can still answer the error with a retry.
        """
        try:
            head = await self._read_head()
            if head.lstrip(_BLANK).startswith(b"{"):
                await self._hold_json(head)
            elif self._exchange.strict:
                await self._hold_stream(head)
            else:
                self._held, ends = head, self._take(head)
                if not self._error:
                    self._exchange.note_accepted()
                    if ends:
                        await self._capture()
        except BaseException:
            await self._source.close()
            raise
        return self._error

    async def read(self) -> bytes | None:
        held, self._held = self._held, b""
        if held or self._holds_all:
            return held or None
        chunk = await self._source.read()
        if self._take(chunk) or (chunk is None and not self._settled):
            await (self._exchange.recover(200, self._error) if self._error else self._capture())
        return chunk

    async def close(self) -> None:
        await self._source.close()
        if self._finishing and not self._settled:
            await self._capture()

    async def _read_head(self) -> bytes:
        chunks = []
        while (chunk := await self._source.read()) is not None:
            chunks.append(chunk)
            if chunk.lstrip(_BLANK):
                break
        return b"".join(chunks)

    async def _hold_json(self, head: bytes) -> None:
        """No stream starts with a brace. This is a whole answer under a wrong content type."""
        chunks = [head]
        while (chunk := await self._source.read()) is not None:
            chunks.append(chunk)
        self._held, self._holds_all = await self._exchange.capture(b"".join(chunks)), True

    async def _hold_stream(self, head: bytes) -> None:
        chunk: bytes | None = head
        self._take(chunk)
        while chunk is not None and not self._error:
            self._take(chunk := await self._source.read())
        if self._error:
            events: Sequence[bytes] = [await self._exchange.redact(self._error)]
        elif not (events := await self._capture()):
            raise ReplayStateError("the provider's stream ended before its answer was whole")
        self._held, self._holds_all = self._framing.encode(events), True

    def _take(self, chunk: bytes | None) -> bool:
        """Whether this chunk has a terminal or an error event."""
        if self._error or self._size > MAX_MESSAGE_BYTES:
            return False
        self._size += len(chunk or b"")
        if self._size > MAX_MESSAGE_BYTES:
            self._give_up(LimitError("the stream is over 64 MiB"))
            return False
        ends = False
        for event in self._framing.feed(chunk):
            self._events.append(event)
            signal = signal_of(event)
            if signal is Signal.ERROR:
                self._error, self._settled = event, True
                return True
            self._finishing |= signal is Signal.FINISHING
            ends |= signal is Signal.TERMINAL
        return ends

    def _give_up(self, error: ReplayStateError) -> None:
        if self._exchange.strict:
            raise error
        self._events, self._settled = [], True
        self._exchange.lose("unreadable", error)

    async def _capture(self) -> Sequence[bytes]:
        self._settled = True
        return await self._exchange.capture_events(self._events)
