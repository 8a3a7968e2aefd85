"""Receives a tenant's messages a few at a time, since a size is known only once it is in memory.

gRPC cannot pause a read that has begun, or tell how far it has come. So a read that takes long
moves aside to one of a few slow places, and is refused if those are taken.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from replaystate.rpc.errors import Refusal, too_busy

T = TypeVar("T")

PLACES = 8
SLOW_PLACES = 8
SLOW_SECONDS = 1.0
# Receiving holds the event loop, so a tenant may not fill it with messages that are then refused.
REFUSED_BYTES_PER_SECOND = 64 << 20


@dataclass(slots=True, eq=False)
class _Read:
    task: asyncio.Task[object]
    slow_at: float
    free: Callable[[], None]
    is_crowded_out: bool = False


class Uploads:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._places = asyncio.Semaphore(PLACES)
        # Oldest first, so that one timer serves them all. A timer for each would slow every call.
        self._watched: list[_Read] = []
        self._timer: asyncio.TimerHandle | None = None
        self._slow = 0
        self._refusals_paid_at = 0.0

    async def receive(self, read: Callable[[], Awaitable[T]], admit: Callable[[int], None]) -> T:
        """Return what `read` does. If that is a message, `admit` gets its size and may refuse."""
        task = asyncio.current_task(self._loop)
        assert task
        await self._places.acquire()
        this = _Read(task, self._loop.time() + SLOW_SECONDS, self._places.release)
        self._watched.append(this)
        self._timer = self._timer or self._loop.call_at(this.slow_at, self._move_slow_aside)
        try:
            data = await read()
        except BaseException:
            this.free()
            if this.is_crowded_out and not task.uncancel():  # Nobody else has cancelled it.
                raise too_busy("slow_uploads", SLOW_PLACES) from None
            raise
        finally:
            if this in self._watched:
                self._watched.remove(this)
        if isinstance(data, bytes):
            try:
                admit(len(data))
            except Refusal:
                self._free_when_paid(this.free, len(data))
                raise
        this.free()
        return data

    def _move_slow_aside(self) -> None:
        self._timer = None
        while self._watched:
            if (slow_at := self._watched[0].slow_at) > self._loop.time():
                self._timer = self._loop.call_at(slow_at, self._move_slow_aside)
                return
            slow = self._watched.pop(0)
            if self._slow < SLOW_PLACES:
                self._slow += 1
                self._places.release()
                slow.free = self._free_slow_place
            else:
                slow.is_crowded_out = True
                slow.task.cancel()

    def _free_slow_place(self) -> None:
        self._slow -= 1

    def _free_when_paid(self, free: Callable[[], None], size: int) -> None:
        start = max(self._refusals_paid_at, self._loop.time())
        self._refusals_paid_at = start + size / REFUSED_BYTES_PER_SECOND
        self._loop.call_at(self._refusals_paid_at, free)
