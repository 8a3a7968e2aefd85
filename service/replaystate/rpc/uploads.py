"""Receives a tenant's messages a few at a time, since a size is known only once it is in memory.

gRPC cannot pause a read that has begun, or tell how far it has come. So a read that takes long
moves aside to one of a few slow places, and is refused if those are taken.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from replaystate.rpc.errors import Refusal, too_busy

T = TypeVar("T")

PLACES = 8
SLOW_PLACES = 8
SLOW_SECONDS = 1.0
# Receiving holds the event loop, so a tenant may not fill it with messages that are then refused.
REFUSED_BYTES_PER_SECOND = 64 << 20


class Uploads:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._places = asyncio.Semaphore(PLACES)
        self._slow = 0
        self._refusals_paid_at = 0.0

    async def receive(self, read: Callable[[], Awaitable[T]], admit: Callable[[int], None]) -> T:
        """Return what `read` does. If that is a message, `admit` gets its size and may refuse."""
        free: Callable[[], None] = self._places.release

        def move_aside() -> None:
            nonlocal free
            if self._slow < SLOW_PLACES:
                self._slow += 1
                self._places.release()
                free = self._free_slow_place
            else:
                crowded_out.reschedule(0)

        await self._places.acquire()
        timer = self._loop.call_later(SLOW_SECONDS, move_aside)
        try:
            async with asyncio.timeout(None) as crowded_out:
                data = await read()
        except BaseException as error:
            free()
            if isinstance(error, TimeoutError):
                raise too_busy("slow_uploads", SLOW_PLACES) from None
            raise
        finally:
            timer.cancel()
        if isinstance(data, bytes):
            try:
                admit(len(data))
            except Refusal:
                self._free_when_paid(free, len(data))
                raise
        free()
        return data

    def _free_slow_place(self) -> None:
        self._slow -= 1

    def _free_when_paid(self, free: Callable[[], None], size: int) -> None:
        start = max(self._refusals_paid_at, self._loop.time())
        self._refusals_paid_at = start + size / REFUSED_BYTES_PER_SECOND
        self._loop.call_at(self._refusals_paid_at, free)
