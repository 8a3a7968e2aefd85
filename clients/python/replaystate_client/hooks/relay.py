"""Carries a streamed answer to the application, and to Capture before its terminal event."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from ..errors import ReplayStateError
from .exchange import Exchange
from .wires import Signal, signal_of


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
    """A `Source` that passes another on.

    `resend` prepares and sends the request again. It returns the new answer's relay, or None if
    the provider gave no stream.
    """

    def __init__(
        self,
        exchange: Exchange,
        source: Source,
        framing: Framing,
        resend: Callable[[], Awaitable[Source | None]],
    ) -> None:
        self._exchange = exchange
        self._source = source
        self._framing = framing
        self._resend = resend
        self._events: list[bytes] = []
        self._error: bytes | None = None
        self._finishing = False
        self._settled = False
        self._delivered = False
        self._successor: Source | None = None

    async def read(self) -> bytes | None:
        if self._successor:
            return await self._successor.read()
        return await (self._read_whole() if self._exchange.strict else self._read_chunk())

    async def close(self) -> None:
        await (self._successor or self._source).close()
        if self._finishing and not self._settled and not self._exchange.strict:
            await self._capture()

    async def _read_chunk(self) -> bytes | None:
        chunk = await self._source.read()
        signals = self._take(chunk)
        if Signal.ERROR in signals:
            if successor := await self._recover():
                return await successor.read()
        elif not self._error and (
            Signal.TERMINAL in signals or (chunk is None and not self._settled)
        ):
            await self._capture()
        self._delivered = True
        return chunk

    async def _read_whole(self) -> bytes | None:
        if self._delivered:
            return None
        chunk: bytes | None = b""
        while chunk is not None and not self._error:
            chunk = await self._source.read()
            self._take(chunk)
        if self._error:
            if successor := await self._recover():
                return await successor.read()
            events: Sequence[bytes] = [await self._exchange.redact(self._error)]
        elif not (events := await self._capture()):
            raise ReplayStateError("the provider's stream ended before its answer was whole")
        self._delivered = True
        return self._framing.encode(events)

    def _take(self, chunk: bytes | None) -> set[Signal]:
        signals = set()
        for event in self._framing.feed(chunk):
            if self._error:
                break
            self._events.append(event)
            signals.add(signal := signal_of(event))
            if signal is Signal.ERROR:
                self._error, self._settled = event, True
        self._finishing |= Signal.FINISHING in signals
        return signals

    async def _capture(self) -> Sequence[bytes]:
        self._settled = True
        return await self._exchange.capture_events(self._events)

    async def _recover(self) -> Source | None:
        if await self._exchange.recover(200, self._error or b"") and not self._delivered:
            self._successor = await self._resend()
            if self._successor:
                await self._source.close()
        return self._successor
