"""A private Postgres in the data directory, which runs for as long as any process uses it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from replaystate_storage.database import Database
from replaystate_storage.embedded.lease import Lease
from replaystate_storage.sql import SQL

SERVICE_ROLE = "replaystate_service"


@asynccontextmanager
async def running(data_dir: Path, *, create: bool, serve: bool) -> AsyncIterator[tuple[str, str]]:
    """Use the directory's Postgres, starting it if need be. Yields the owner's and service's URL.

    With `create`, a missing cluster is made. Only one process at a time may `serve`.
    """
    lease = Lease(data_dir)
    acquiring = asyncio.create_task(asyncio.to_thread(lease.acquire, create=create, serve=serve))
    try:
        socket_dir = await asyncio.shield(acquiring)

        def url(role: str) -> str:
            return f"postgresql://{role}@/postgres?host={socket_dir}&port=5432&sslmode=disable"

        if create:
            await _create_service_role(url("postgres"))
        yield url("postgres"), url(SERVICE_ROLE)
    finally:
        await asyncio.wait([acquiring])  # Its thread cannot be cancelled.
        await asyncio.to_thread(lease.release)


async def _create_service_role(owner_url: str) -> None:
    async with Database(owner_url) as database, database.transaction() as connection:
        await connection.execute(SQL["lock_administration"])
        if not await connection.fetchval(SQL["quote_role"], SERVICE_ROLE):
            await connection.execute(f"CREATE ROLE {SERVICE_ROLE} LOGIN")
