"""What a replica knows of one thread, and how it reads and extends the stored thread."""

import asyncio
import time
from collections.abc import Callable
from operator import itemgetter
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from asyncpg import Record

from replaystate_storage.batching import Batcher
from replaystate_storage.counters import Counters
from replaystate_storage.database import Database
from replaystate_storage.errors import (
    DataLossError,
    InvalidTokenError,
    LimitError,
    ThreadDeletedError,
)
from replaystate_storage.retention import TOMBSTONE_LIFETIME, USE_PRECISION, new_version
from replaystate_storage.sealing import SEALING_OVERHEAD, BrokenSealError, SealingKey
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import Tenant, TenantKeys
from replaystate_storage.thread_cipher import ThreadCipher, for_any_lookup

MAX_RECORDS = 100_000
"""The most records that a thread holds."""

_PAGE_RECORDS = 250
_PAGE_BYTES = 2 << 20
# A repair or a restore may mend a record and leave the thread's version as it was.
_RECHECK_DAMAGE_SECONDS = 10
_CREATE = SQL["create_head"] + SQL["store_record"]
_ADVANCE = SQL["advance_head"] + SQL["store_record"]
_ADVANCE_UNLESS_LOCKED = SQL["advance_head"] + SQL["unless_locked"] + SQL["store_record"]


class View(Protocol):
    """The caller's own index of a thread. It gets each record once, in order, on the event loop."""

    @property
    def size(self) -> int:
        """The memory that the view holds now, in bytes. Read after every use, so keep it cheap."""

    def add(self, payload: bytes, stored_at: int, /) -> None:
        """Take the next record. `stored_at` is the database's clock, in microseconds."""

    def add_damaged(self, is_for: Callable[[bytes], bool], /) -> None:
        """Take note that the next record is lost. `is_for(lookup)`: may it have had that lookup?"""


V = TypeVar("V", bound=View)


class _Head(NamedTuple):
    """A thread's own row. All is empty if it has none."""

    version: int | None
    wrapped_key: bytes | None
    record_count: int

    @classmethod
    def of(cls, row: Record) -> Self:
        return cls(row["version"], row["wrapped_key"], row["record_count"] or 0)


class _NewRecord(NamedTuple):
    payload: bytes
    identity: bytes
    lookup: bytes
    prepared_at: int | None


class ThreadState(Generic[V]):
    """Any of this may be stale: each statement checks it. Hold `lock` to use it."""

    def __init__(
        self,
        database: Database,
        batcher: Batcher,
        keys: TenantKeys,
        thread: bytes,
        new_view: Callable[[], V],
        counters: Counters,
    ) -> None:
        self.lock = asyncio.Lock()
        self.address = (keys.tenant_id, thread)
        self._database = database
        self._batcher = batcher
        self._cipher = ThreadCipher(keys, thread)
        self._new_view = new_view
        self._counters = counters
        self._head: _Head | None = None
        self.drop_view()

    def drop_view(self) -> None:
        self.view: V | None = None
        self._viewed_records = 0
        self._viewed_version: int | None = None
        self._damaged_at: float | None = None

    async def load(self, long_loads: asyncio.Semaphore) -> tuple[V, int, int | None]:
        """Bring the view up to date. Return it, the database's time, and the last noted use.

        A view is not in the cache's budget until it is loaded, so `long_loads` limits how many grow
        past one page at a time. Each page is checked against the view afresh, so a load that is
        cancelled can be resumed.
        """
        if self._damaged_at and time.monotonic() - self._damaged_at > _RECHECK_DAMAGE_SECONDS:
            self.drop_view()
        cached = self.view
        if cached is not None and self._viewed_version is not None:
            version = self._viewed_version
            if row := await self._batcher.attempt(SQL["check_version"], *self.address, version):
                self._counters.cache_hits += 1
                return cached, row["now"], row["used_at"]
        row = await self._load_page()
        if self._viewed_records < _Head.of(row).record_count:
            if long_loads.locked() and self.view is not cached:
                self.drop_view()  # Wait empty-handed.
            async with long_loads:
                while self._viewed_records < _Head.of(row).record_count:
                    row = await self._load_page()
        assert self.view is not None
        if self.view is cached:
            self._counters.cache_hits += 1
        else:
            self._counters.cache_misses += 1
        return self.view, row["now"], row["used_at"]

    async def _load_page(self) -> Record:
        """Add the next records to the view, and return a row with the thread's head."""
        rows = await self._database.fetch(
            SQL["read_thread"],
            *self.address,
            self._viewed_records,
            self._viewed_version,
            _PAGE_RECORDS,
            _PAGE_BYTES,
        )
        rows.sort(key=itemgetter("sequence"))
        self._head = _Head.of(rows[0])
        try:
            self._take_page(self._head, rows)
        except BaseException:
            self.drop_view()
            raise
        return rows[0]

    async def append(
        self,
        tenant: Tenant,
        payload: bytes,
        identity: bytes,
        lookup: bytes,
        prepared_at: int | None,
    ) -> bool:
        """Store a record, unless its identity is there. See `Threads.append`."""
        identity = self._cipher.identity(identity)
        size = len(payload) + SEALING_OVERHEAD
        head = self._head
        if head and _passed_limit(tenant, head, tenant.stored_bytes + size):
            head = None  # Refuse only on fresh figures.
        record = _NewRecord(payload, identity, lookup, prepared_at)
        is_stored = head and await self._try_append(head, record, is_retry=False)
        # A record is sealed to its sequence, so one that loses a race is sealed again.
        while not is_stored:
            rows = await self._database.fetch(
                SQL["read_append_conditions"], *self.address, identity, TOMBSTONE_LIFETIME
            )
            if not rows:
                raise InvalidTokenError
            (row,) = rows
            head = self._head = _Head.of(row)
            if prepared_at is not None and prepared_at < row["refuse_before"]:
                raise ThreadDeletedError(
                    "the thread was deleted after the receipt was issued, or the receipt is over "
                    f"{TOMBSTONE_LIFETIME.days} days older than the thread"
                )
            if row["is_duplicate"]:
                return False
            if error := _passed_limit(tenant, head, row["stored_bytes"] + size):
                raise error
            is_stored = await self._try_append(head, record, is_retry=True)
        return True

    async def _try_append(self, head: _Head, record: _NewRecord, *, is_retry: bool) -> bool:
        payload, identity, lookup, prepared_at = record
        wrapped_key = head.wrapped_key if head.record_count else self._cipher.new_wrapped_key()
        after = _Head(new_version(), wrapped_key, head.record_count + 1)
        lookup = self._cipher.lookup(after.record_count, lookup)
        context = self._cipher.context(after.record_count, identity, lookup)
        blob = self._unwrap(wrapped_key).seal(payload, context)
        arguments = (
            *self.address,
            head.version,
            after.version,
            after.record_count,
            wrapped_key,
            identity,
            lookup,
            blob,
            prepared_at,
        )
        if head.version is None:
            row = await self._database.fetch_row(_CREATE, *arguments, TOMBSTONE_LIFETIME)
        elif is_retry:  # It waits for a lock, and gets its own error.
            row = await self._database.fetch_row(_ADVANCE, *arguments, USE_PRECISION)
        else:
            row = await self._batcher.attempt(_ADVANCE_UNLESS_LOCKED, *arguments, USE_PRECISION)
        if row is None:
            return False
        self._head = after
        if self.view is not None and self._viewed_version == head.version:
            try:
                self.view.add(payload, row["stored_at"])
            except BaseException:
                self.drop_view()
                raise
            self._viewed_records, self._viewed_version = after.record_count, after.version
        return True

    def _take_page(self, head: _Head, rows: list[Record]) -> None:
        was_emptied = head.record_count == 0 and head.version != self._viewed_version
        if was_emptied or rows[0]["after"] != self._viewed_records:
            self.drop_view()
        if self.view is None:
            self.view = self._new_view()
        view = self.view
        if rows[0]["sequence"] is not None:
            key = self._unwrap(head.wrapped_key)
            for sequence, _, stored_at, identity, lookup, blob, *_ in rows:
                self._take_missing(view, sequence - 1)
                try:
                    payload = key.open(blob, self._cipher.context(sequence, identity, lookup))
                except BrokenSealError:
                    self._take_damaged(view, self._cipher.lookup_test(sequence, lookup))
                else:
                    view.add(payload, stored_at)
                    self._viewed_records += 1
            self._viewed_version = rows[-1]["record_version"]
        else:
            self._take_missing(view, head.record_count)
        if self._viewed_records >= head.record_count:
            self._viewed_version = head.version

    def _take_missing(self, view: V, through: int) -> None:
        while self._viewed_records < through:
            self._take_damaged(view, for_any_lookup)

    def _take_damaged(self, view: V, is_for: Callable[[bytes], bool]) -> None:
        view.add_damaged(is_for)
        self._viewed_records += 1
        self._counters.damaged_records += 1
        self._damaged_at = time.monotonic()

    def _unwrap(self, wrapped_key: bytes | None) -> SealingKey:
        try:
            return self._cipher.unwrap(wrapped_key)
        except DataLossError:
            self._counters.damaged_records += 1
            self._head = None
            raise


def _passed_limit(tenant: Tenant, head: _Head, stored_bytes: int) -> LimitError | None:
    if head.record_count >= MAX_RECORDS:
        return LimitError("thread_turns", f"a thread holds at most {MAX_RECORDS:,} turns")
    if stored_bytes > tenant.limits.stored_bytes:
        return LimitError(
            "stored_bytes", f"the tenant may store at most {tenant.limits.stored_bytes:,} bytes"
        )
    return None
