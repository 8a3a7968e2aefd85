"""Proof that the keyring opens what the database holds."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from asyncpg import Record

from replaystate_storage.admin.session import Progress
from replaystate_storage.batching import Batcher
from replaystate_storage.counters import Counters
from replaystate_storage.database import Database
from replaystate_storage.errors import DataLossError
from replaystate_storage.keyring import Keyring
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import TenantKeys
from replaystate_storage.thread_cipher import ThreadCipher
from replaystate_storage.thread_state import ThreadState

_PAGE_THREADS = 1_000


@dataclass
class Verification:
    """How many of each were tried, and what failed."""

    tenants: int = 0
    threads: int = 0
    records: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass
class _Tally:
    """A view that keeps nothing."""

    size: int = 0
    records: int = 0
    damaged: int = 0

    def add(self, payload: bytes, stored_at: int) -> None:
        self.records += 1

    def add_damaged(self, is_for: Callable[[bytes], bool]) -> None:
        self.records += 1
        self.damaged += 1


async def verify(
    database: Database, keyring: Keyring, records: bool, progress: Progress
) -> Verification:
    result, counters = Verification(), Counters()
    batcher = Batcher(database, counters)
    ((total,),) = await database.fetch(SQL["count_threads"], None)
    for tenant in await database.fetch(SQL["list_tenants"]):
        result.tenants += 1
        try:
            keys = await TenantKeys.unwrap(keyring, tenant)
        except DataLossError as error:
            result.problems.append(str(error))
            continue
        async for thread, wrapped_key in _threads(database, keys):
            result.threads += 1
            place = f"tenant {tenant['name']}, thread {thread.hex()}"
            try:
                ThreadCipher(keys, thread).unwrap(wrapped_key)
                if records:
                    state = ThreadState(database, batcher, keys, thread, _Tally, counters)
                    tally, *_ = await state.load(asyncio.Semaphore())
                    result.records += tally.records
                    if tally.damaged:
                        result.problems.append(f"{place}: {tally.damaged} record(s) fail to open")
            except DataLossError as error:
                result.problems.append(f"{place}: {error}")
            progress(result.threads, total)
    return result


async def _threads(database: Database, keys: TenantKeys) -> AsyncIterator[Record]:
    after = b""
    while rows := await database.fetch(SQL["list_threads"], keys.tenant_id, after, _PAGE_THREADS):
        for row in rows:
            yield row
        after = rows[-1]["thread"]
