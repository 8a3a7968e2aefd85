"""Sends the statements of a busy tenant's calls together, in one round trip and one commit.

gRPC hands over one waiting call at a time, so calls meet here only if the first one lingers.
"""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from uuid import UUID
from weakref import WeakValueDictionary

from asyncpg import Record

from replaystate_storage.counters import Counters
from replaystate_storage.database import Database
from replaystate_storage.errors import StorageError

BATCH_SIZE = 12
LINGER_SECONDS = 0.01
# asyncpg writes 128 KiB at a time. Cancelled between two writes, it would hang and hold its locks.
BATCH_BYTES = 120 << 10
WINDOW_STATEMENTS = 4 * BATCH_SIZE
BUSY_SECONDS = 0.2
BUSY_LOOP_SHARE = 0.6  # A loop with time to spare gains nothing by making calls wait.
BUSY_THREADS = 2 * BATCH_SIZE  # With fewer, a batch would hold up the very calls that it waits for.


class _Traffic:
    """Judges each window of a tenant's statements. One that was busy counts for a moment."""

    def __init__(self) -> None:
        self._busy_until = 0.0
        self._open_window(time.monotonic())

    def add(self, thread: bytes) -> bool:
        """Note a statement, and return whether the tenant is busy."""
        now = time.monotonic()
        if now - self._opened_at > BUSY_SECONDS:
            self._open_window(now)
        self._threads.append(thread)
        if len(self._threads) == WINDOW_STATEMENTS:
            worked = time.thread_time() - self._loop_time
            is_loaded = worked >= BUSY_LOOP_SHARE * (now - self._opened_at)
            if is_loaded and len(set(self._threads)) >= BUSY_THREADS:
                self._busy_until = now + BUSY_SECONDS
            self._open_window(now)
        return now < self._busy_until

    def _open_window(self, now: float) -> None:
        self._threads: list[bytes] = []
        self._opened_at, self._loop_time = now, time.thread_time()


class _Batch:
    def __init__(self, database: Database, counters: Counters, statement: str) -> None:
        self._waiting: dict[bytes, tuple[object, ...]] = {}
        self._bytes = 0
        self._closed = asyncio.Event()
        self._rows = asyncio.create_task(self._send(database, counters, statement))
        # Callers wait for this, since one that is cancelled would cancel a task that it awaits.
        self._ended = ended = asyncio.Event()
        self._rows.add_done_callback(lambda _: ended.set())

    def admits(self, size: int) -> bool:
        """Whether a statement of this size may join. If it does not fit, the batch is sent."""
        if self._bytes + size > BATCH_BYTES:
            self._closed.set()
        return not self._closed.is_set()

    async def join(self, thread: bytes, arguments: tuple[object, ...], size: int) -> Record | None:
        self._waiting[thread] = arguments
        self._bytes += size
        if len(self._waiting) == BATCH_SIZE:
            self._closed.set()
        try:
            await self._ended.wait()
            return self._rows.result().get(thread)
        finally:
            del self._waiting[thread]
            if not self._waiting:
                self._closed.set()
                self._rows.cancel()

    async def _send(
        self, database: Database, counters: Counters, statement: str
    ) -> dict[bytes, Record]:
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                await self._closed.wait()
        self._closed.set()
        try:
            rows = await database.fetch_many(statement, self._waiting.values())
        except StorageError:
            counters.failed_batches += 1
            return {}
        counters.sent_batches += 1
        return {row["thread"]: row for row in rows}


class Batcher:
    """A statement takes a tenant and a thread first, and returns at most one row, with the column
    `thread`. It must not wait for a thread's lock, since its whole batch would."""

    def __init__(self, database: Database, counters: Counters) -> None:
        self._database = database
        self._counters = counters
        self._traffic: defaultdict[UUID, _Traffic] = defaultdict(_Traffic)
        self._latest: WeakValueDictionary[tuple[str, UUID], _Batch] = WeakValueDictionary()

    async def attempt(
        self, statement: str, tenant_id: UUID, thread: bytes, *rest: object
    ) -> Record | None:
        """The statement's row. None if it has none, or if its batch failed.

        A failed batch may have committed, so a caller that tries again must be idempotent. One call
        at a time may ask for a thread. A batch is cancelled with its last caller.
        """
        arguments = (tenant_id, thread, *rest)
        if not self._traffic[tenant_id].add(thread) or (size := _size(rest)) > BATCH_BYTES // 2:
            return await self._database.fetch_row(statement, *arguments)
        batch = self._latest.get((statement, tenant_id))
        if not (batch and batch.admits(size)):
            batch = _Batch(self._database, self._counters, statement)
            self._latest[statement, tenant_id] = batch
        return await batch.join(thread, arguments, size)


def _size(arguments: tuple[object, ...]) -> int:
    return sum([len(argument) for argument in arguments if type(argument) is bytes])
