"""Erasing threads: on request, when they have been idle too long, and with their tenant."""

import secrets
from collections.abc import Callable
from datetime import datetime, timedelta
from uuid import UUID

from replaystate_storage.database import Connection, Database, deadline
from replaystate_storage.sql import SQL

DEFAULT_RETENTION = timedelta(days=30)
TOMBSTONE_LIFETIME = timedelta(days=7)
USE_PRECISION = timedelta(minutes=10)
"""A thread's time of last use may lag by this much, so purges wait as much longer."""

_BATCH_THREADS = 100
_BATCH_RECORDS = 5_000
_BATCH_TOMBSTONES = 1_000
_BATCH_SECONDS = 120


def new_version() -> int:
    """Random, not counted: a counter would repeat itself after a restore from a backup."""
    return secrets.randbits(63)


async def erase(connection: Connection, tenant_id: UUID, threads: list[bytes]) -> None:
    """Turn threads into tombstones. The transaction must hold their locks."""
    await connection.execute(SQL["delete_records"], tenant_id, threads)
    await connection.execute(SQL["empty_threads"], tenant_id, threads, new_version())


async def purge(database: Database) -> int:
    """Remove all that is due, and count the threads. Replicas skip each other's batches."""
    erased = 0
    while True:
        # One batch for each tenant in turn, so that a large backlog delays no other tenant.
        overdue = await database.fetch(SQL["list_overdue_tenants"], USE_PRECISION)
        batches = [await _erase_batch(database, row["id"], row["cutoff"]) for row in overdue]
        if not any(batches):
            break
        erased += sum(batches)
    for row in await database.fetch(SQL["list_deleted_tenants"]):
        erased += await purge_tenant(database, row["id"])
    await _drain(database, SQL["delete_old_tombstones"], TOMBSTONE_LIFETIME)
    return erased


async def purge_tenant(
    database: Database, tenant_id: UUID, on_erased: Callable[[int], None] = lambda _: None
) -> int:
    """Remove the rows of a deleted tenant. `on_erased` hears the count of threads so far."""
    erased = 0
    while batch := await _erase_batch(database, tenant_id, None):
        erased += batch
        on_erased(erased)
    await _drain(database, SQL["delete_tenant_tombstones"], tenant_id)
    await database.fetch(SQL["forget_tenant"], tenant_id)
    return erased


async def _erase_batch(database: Database, tenant_id: UUID, used_before: datetime | None) -> int:
    async with deadline(_BATCH_SECONDS), database.transaction() as connection:
        rows = await connection.fetch(
            SQL["lock_idle_threads"], tenant_id, used_before, _BATCH_THREADS, _BATCH_RECORDS
        )
        if rows:
            await erase(connection, tenant_id, [row["thread"] for row in rows])
    return len(rows)


async def _drain(database: Database, delete_batch: str, argument: object) -> None:
    deleted = _BATCH_TOMBSTONES
    while deleted == _BATCH_TOMBSTONES:
        async with deadline(_BATCH_SECONDS):
            ((deleted,),) = await database.fetch(delete_batch, argument, _BATCH_TOMBSTONES)
