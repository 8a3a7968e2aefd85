"""Decides where the core's work runs: on the event loop if it is short, else beside it."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

TINY_BYTES = 16 << 10
LARGE_BYTES = 256 << 10
HUGE_BYTES = 8 << 20
# The threads share one interpreter lock, so more of them would only slow the loop.
THREADS = 3
THREADS_PER_TENANT = 2
# Between tiny and large, size is only a guess at the cost. After such a job holds the loop for
# longer than this, its tenant's others are kept off the loop for a multiple of that time.
_SHORT_SECONDS = 0.005
_EXILE_FACTOR = 20


@dataclass(slots=True)
class _Share:
    threads: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(THREADS_PER_TENANT)
    )
    off_loop_until: float = 0.0
    huge_turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_huge_seconds: float = 0.0


class Workers:
    """A tenant's surplus waits outside the pool, so tenants take turns."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "worker")
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)

    async def run(self, tenant: str, size: int, work: Callable[[], T]) -> T:
        """Return the result of `work`, which reads about `size` bytes.

        A thread cannot be interrupted, so a cancelled caller stays here until started work ends.
        What it holds, such as a thread's lock and its tenant's bytes in flight, stays held.
        """
        if size < TINY_BYTES:
            return work()
        share = self._shares[tenant]
        if size >= HUGE_BYTES:
            return await self._run_huge(share, work)
        if size >= LARGE_BYTES or time.monotonic() < share.off_loop_until:
            async with share.threads:
                return await self._run_in_thread(work)
        started = time.thread_time()
        try:
            return work()
        finally:
            if (spent := time.thread_time() - started) > _SHORT_SECONDS:
                share.off_loop_until = time.monotonic() + spent * _EXILE_FACTOR

    async def _run_huge(self, share: _Share, work: Callable[[], T]) -> T:
        """Each pass over a huge body keeps the interpreter lock, and other calls crawl meanwhile.

        So a tenant's huge jobs run one at a time, and those that queue leave gaps as long as a job.
        """
        is_queued = share.huge_turn.locked()
        async with share.huge_turn:
            if is_queued:
                await asyncio.sleep(share.last_huge_seconds)
            async with share.threads:
                started = time.monotonic()
                try:
                    return await self._run_in_thread(work)
                finally:
                    share.last_huge_seconds = time.monotonic() - started

    async def _run_in_thread(self, work: Callable[[], T]) -> T:
        job = self._pool.submit(work)
        done = asyncio.wrap_future(job)
        try:
            await asyncio.wait([done])
        except asyncio.CancelledError:
            job.cancel()
            while not done.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([done])
            if not done.cancelled():
                done.exception()  # Marks it as seen: nobody is left to tell.
            raise
        try:
            return done.result()
        finally:
            del job, done  # An error's traceback holds this frame, which would hold the error.
