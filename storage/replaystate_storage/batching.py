"""Sends the statements of a busy tenant's calls together, in one round trip and one commit."""

import asyncio
from collections import defaultdict
from uuid import UUID
from weakref import WeakValueDictionary

from asyncpg import Record

from replaystate_storage.counters import Counters
from replaystate_storage.database import Database
from replaystate_storage.errors import StorageError
from replaystate_storage.gathering import Gatherer

# asyncpg writes 128 KiB at a time. Cancelled between two writes, it would hang and hold its locks.
BATCH_BYTES = 120 << 10
BATCH_SIZE = 16


class _Batch:
    """Takes the statements of one pass of the event loop."""

    def __init__(self, database: Database, counters: Counters, statement: str) -> None:
        self._waiting: dict[bytes, tuple[object, ...]] = {}
        self._bytes = 0
        self._is_open = True
        self._rows = asyncio.create_task(self._send(database, counters, statement))
        # Callers wait for this, since one that is cancelled would cancel a task that it awaits.
        self._ended = ended = asyncio.Event()
        self._rows.add_done_callback(lambda _: ended.set())

    def admits(self, size: int) -> bool:
        has_room = len(self._waiting) < BATCH_SIZE and self._bytes + size <= BATCH_BYTES
        return self._is_open and has_room

    async def join(self, thread: bytes, arguments: tuple[object, ...], size: int) -> Record | None:
        self._waiting[thread] = arguments
        self._bytes += size
        try:
            await self._ended.wait()
            return self._rows.result().get(thread)
        finally:
            del self._waiting[thread]
            if not self._waiting:
                self._is_open = False
                self._rows.cancel()

    async def _send(
        self, database: Database, counters: Counters, statement: str
    ) -> dict[bytes, Record]:
        self._is_open = False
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
        self._gatherers: defaultdict[UUID, Gatherer] = defaultdict(Gatherer)
        self._latest: WeakValueDictionary[tuple[str, UUID], _Batch] = WeakValueDictionary()

    async def gather(self, tenant_id: UUID, thread_id: str, *, writes: bool) -> None:
        await self._gatherers[tenant_id].join(thread_id, writes=writes)

    async def attempt(
        self, statement: str, tenant_id: UUID, thread: bytes, *rest: object
    ) -> Record | None:
        """The statement's row. None if it has none, or if its batch failed.

        A failed batch may have committed, so a caller that tries again must be idempotent. One call
        at a time may ask for a thread. A batch is cancelled with its last caller.
        """
        arguments = (tenant_id, thread, *rest)
        is_busy = self._gatherers[tenant_id].traffic.is_busy
        if not is_busy or (size := _size(rest)) > BATCH_BYTES // 2:
            return await self._database.fetch_row(statement, *arguments)
        batch = self._latest.get((statement, tenant_id))
        if not (batch and batch.admits(size)):
            batch = _Batch(self._database, self._counters, statement)
            self._latest[statement, tenant_id] = batch
        return await batch.join(thread, arguments, size)


def _size(arguments: tuple[object, ...]) -> int:
    return sum([len(argument) for argument in arguments if type(argument) is bytes])
