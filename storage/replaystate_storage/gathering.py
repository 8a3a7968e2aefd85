"""Holds a busy tenant's calls for a moment, and lets them go on together.

gRPC hands over one waiting call at a time, so calls meet only if the first one lingers. Together
their statements share a batch, and their work finds the processor's caches warm.
"""

import asyncio
import time

GROUP_SIZE = 16
LINGER_SECONDS = 0.01
WINDOW_CALLS = 48
BUSY_SECONDS = 0.2
BUSY_LOOP_SHARE = 0.6  # A loop with time to spare gains nothing by making calls wait.
BUSY_THREADS = 24  # With fewer, a group would hold up the very calls that it waits for.
LONGEST_REST_SECONDS = 1.0


class _Span:
    """The time since this was made."""

    def __init__(self) -> None:
        self.began, self._loop_time = time.monotonic(), time.thread_time()

    @property
    def was_loaded(self) -> bool:
        worked = time.thread_time() - self._loop_time
        return worked >= BUSY_LOOP_SHARE * (time.monotonic() - self.began)


class Traffic:
    """Judges each window of a tenant's calls. One that was busy counts for a moment."""

    def __init__(self) -> None:
        self._busy_until = self._rests_until = self._rest_seconds = 0.0
        self._open_window()

    @property
    def is_busy(self) -> bool:
        return self._rests_until <= time.monotonic() < self._busy_until

    def add(self, thread_id: str) -> None:
        now = time.monotonic()
        if now - self._window.began > BUSY_SECONDS:
            self._open_window()
        self._threads.append(hash(thread_id))
        if len(self._threads) == WINDOW_CALLS:
            if self._window.was_loaded and len(set(self._threads)) >= BUSY_THREADS:
                self._busy_until = now + BUSY_SECONDS
            self._open_window()

    def note_group(self, *, waited_in_vain: bool) -> None:
        """A few callers that take turns on many threads look busy, yet never fill a group. So each
        wait in vain doubles a rest from gathering."""
        longer = min(2 * self._rest_seconds or LINGER_SECONDS, LONGEST_REST_SECONDS)
        self._rest_seconds = longer if waited_in_vain else 0
        self._rests_until = time.monotonic() + self._rest_seconds

    def _open_window(self) -> None:
        self._threads: list[int] = []
        self._window = _Span()


class _Group:
    def __init__(self, traffic: Traffic) -> None:
        self._loop = asyncio.get_running_loop()
        self._traffic = traffic
        self._wait = _Span()
        self._size = 0
        self._readers, self._writers = asyncio.Event(), asyncio.Event()
        self._timer = self._loop.call_later(LINGER_SECONDS, self._release)

    @property
    def is_open(self) -> bool:
        return self._size < GROUP_SIZE and not self._readers.is_set()

    async def join(self, *, writes: bool) -> None:
        self._size += 1
        if self._size == GROUP_SIZE:
            self._timer.cancel()
            self._loop.call_soon(self._release)  # Or this call would run ahead of the others.
        await (self._writers if writes else self._readers).wait()

    def _release(self) -> None:
        """A reader's work follows its statement, and a writer's precedes it. So readers go first,
        and Postgres serves them while the writers work."""
        self._readers.set()
        self._loop.call_soon(self._writers.set)
        self._traffic.note_group(
            waited_in_vain=self._size < GROUP_SIZE and not self._wait.was_loaded
        )


class Gatherer:
    """For one tenant."""

    def __init__(self) -> None:
        self.traffic = Traffic()
        self._group: _Group | None = None

    async def join(self, thread_id: str, *, writes: bool) -> None:
        self.traffic.add(thread_id)
        if self.traffic.is_busy:
            if not (self._group and self._group.is_open):
                self._group = _Group(self.traffic)
            await self._group.join(writes=writes)
