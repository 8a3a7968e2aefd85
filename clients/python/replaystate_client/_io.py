"""The two ways to wait. All logic is written once, as coroutines that wait only through an `Io`.

With `BLOCKING` such a coroutine never suspends, so `finish` runs it without an event loop.
"""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar

import grpc

T = TypeVar("T")
Metadata = tuple[tuple[str, str], ...]


class Io(Protocol):
    async def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[bytes, bytes]",
        request: bytes,
        metadata: Metadata,
        seconds: float,
    ) -> bytes: ...

    async def sleep(self, seconds: float) -> None: ...


class _Blocking:
    async def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[bytes, bytes]",
        request: bytes,
        metadata: Metadata,
        seconds: float,
    ) -> bytes:
        return method(request, timeout=seconds, metadata=metadata)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251


class _Asyncio:
    """Uses gRPC's futures: a `grpc.aio` channel is tied to one loop, and a hook outlives loops."""

    async def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[bytes, bytes]",
        request: bytes,
        metadata: Metadata,
        seconds: float,
    ) -> bytes:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set)

        call = method.future(request, timeout=seconds, metadata=metadata)
        call.add_done_callback(wake)
        try:
            await done.wait()
        finally:
            call.cancel()
        return call.result()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


BLOCKING: Io = _Blocking()
ASYNCIO: Io = _Asyncio()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that waits only by blocking."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("a blocking call was suspended")
