"""Threads: append-only lists of sealed records, behind a cache that every call checks."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic
from uuid import UUID
from weakref import WeakValueDictionary

from cachetools import TTLCache

from replaystate_storage.batching import Batcher
from replaystate_storage.counters import Counters
from replaystate_storage.database import Database
from replaystate_storage.retention import USE_PRECISION, erase, new_version
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import Tenant
from replaystate_storage.thread_state import ThreadState, V

_ENTRY_BYTES = 2_500  # A cached thread's own objects and cipher, without its view.
_CACHE_IDLE_SECONDS = 3_600  # So that what another replica erased does not linger in this one.
_LONG_LOADS_PER_TENANT = 2
_NOTE_BATCH = 500
_USE_PRECISION_MICROS = USE_PRECISION // timedelta(microseconds=1)

_Address = tuple[UUID, bytes]


@dataclass(slots=True)
class OpenThread(Generic[V]):
    """A thread that this task alone may use, until its `async with` block ends."""

    view: V
    """Has every record that was stored before the thread was opened."""
    now: int
    """The database's clock when the thread was read, in microseconds."""


class Threads(Generic[V]):
    """Any method may raise `UnavailableError`. Cancelling one ends its statement in Postgres,
    unless other calls wait for the same batch."""

    def __init__(self, database: Database, new_view: Callable[[], V], cache_bytes: int) -> None:
        self.counters = Counters()
        self.cache_budget_bytes = cache_bytes
        self._cache: TTLCache[_Address, ThreadState[V]] = TTLCache(
            cache_bytes, _CACHE_IDLE_SECONDS, getsizeof=_weigh
        )
        self._database = database
        self._batcher = Batcher(database, self.counters)
        self._new_view = new_view
        # A thread in use has one state and one lock, even if the cache has no room for it.
        self._states: WeakValueDictionary[_Address, ThreadState[V]] = WeakValueDictionary()
        self._unnoted_uses: defaultdict[UUID, set[bytes]] = defaultdict(set)
        self._long_loads: defaultdict[UUID, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_LONG_LOADS_PER_TENANT)
        )

    @property
    def cache_bytes(self) -> int:
        return int(self._cache.currsize)

    async def gather(self, tenant: Tenant, thread_id: str, *, writes: bool) -> None:
        """Begin a call that will `open` a cached thread, or `append` if it `writes`. If the tenant
        is busy, this waits briefly for others. Without it no statement is ever batched."""
        await self._batcher.gather(tenant.id, thread_id, writes=writes)

    @asynccontextmanager
    async def open(self, tenant: Tenant, thread_id: str) -> AsyncIterator[OpenThread[V]]:
        """Lock a thread on this replica and bring its view up to date. Stores nothing.

        An unknown thread has an empty view. The block may hand the view to a worker thread: if it
        is cancelled, the view is never used again. Raises `DataLossError` if the thread's key fails
        to open.
        """
        state = self._state(tenant, thread_id)
        await state.lock.acquire()
        try:
            view, now, used_at = await state.load(self._long_loads[tenant.id])
            if used_at and now - used_at > _USE_PRECISION_MICROS:
                await self._note_use(tenant, state, timedelta(microseconds=now - used_at))
            try:
                yield OpenThread(view, now)
            except (asyncio.CancelledError, TimeoutError):
                state.drop_view()
                raise
        finally:
            self._release(state)

    def is_cached(self, tenant: Tenant, thread_id: str) -> bool:
        """Whether this replica has a view of the thread, however stale."""
        return self._state(tenant, thread_id).view is not None

    async def now(self) -> int:
        """The clock of `OpenThread.now`, without reading a thread."""
        (row,) = await self._database.fetch(SQL["read_clock"])
        return int(row["now"])

    async def append(
        self,
        tenant: Tenant,
        thread_id: str,
        *,
        payload: bytes,
        identity: bytes,
        lookup: bytes,
        prepared_at: int | None = None,
    ) -> bool:
        """Store a record durably. Return False, storing nothing, if the thread has its `identity`.

        `lookup` is what the record is found by, should it be damaged. `prepared_at` is an earlier
        `OpenThread.now`: if the thread was deleted since, this raises `ThreadDeletedError`. Also
        raises `LimitError`, `DataLossError`, and `InvalidTokenError` if the tenant is gone.
        """
        state = self._state(tenant, thread_id)
        await state.lock.acquire()
        try:
            return await state.append(tenant, payload, identity, lookup, prepared_at)
        finally:
            self._release(state)

    async def delete(self, tenant: Tenant, thread_id: str, *, actor: str) -> None:
        """Erase a thread's records and key, even if damaged or unknown, and leave a tombstone.

        `actor` goes to the audit log; for a call it is `Grant.actor`.
        """
        address = tenant_id, thread = tenant.id, tenant.keys.thread_digest(thread_id)
        async with self._database.transaction() as connection:
            await connection.execute(SQL["mark_deleted"], *address, new_version())
            await erase(connection, tenant_id, [thread])
            await connection.execute(
                SQL["audit"], actor, "thread.delete", tenant.name, f"thread={thread.hex()}"
            )
            # Again, to cover receipts that were issued while the records were being erased.
            await connection.execute(SQL["mark_deleted"], *address, new_version())
        self._cache.pop(address, None)

    async def note_uses(self) -> None:
        """Write down which threads were read. A use that is lost here is noted by the next one."""
        self._cache.expire()
        uses, self._unnoted_uses = self._unnoted_uses, defaultdict(set)
        for tenant_id, unordered in uses.items():
            threads = list(unordered)
            for start in range(0, len(threads), _NOTE_BATCH):
                batch = threads[start : start + _NOTE_BATCH]
                await self._database.fetch(SQL["note_use"], tenant_id, batch)

    def _state(self, tenant: Tenant, thread_id: str) -> ThreadState[V]:
        thread = tenant.keys.thread_digest(thread_id)
        state = self._states.get((tenant.id, thread))
        if state is None:
            state = ThreadState(
                self._database, self._batcher, tenant.keys, thread, self._new_view, self.counters
            )
            self._states[state.address] = state
        return state

    async def _note_use(self, tenant: Tenant, state: ThreadState[V], idle: timedelta) -> None:
        _, thread = state.address
        if tenant.retention and idle > tenant.retention - USE_PRECISION:
            # So near its end, a purge could come before the background note.
            await self._database.fetch(SQL["note_use"], tenant.id, [thread])
        else:
            self._unnoted_uses[tenant.id].add(thread)

    def _release(self, state: ThreadState[V]) -> None:
        state.lock.release()
        try:
            self._cache[state.address] = state
        except ValueError:  # Larger than the whole cache.
            self._cache.pop(state.address, None)


def _weigh(state: ThreadState[V]) -> int:
    return _ENTRY_BYTES + (0 if state.view is None else state.view.size)
