"""What all administrative work shares."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from asyncpg import Record

from replaystate_storage.database import Connection, Database
from replaystate_storage.errors import RefusedError
from replaystate_storage.keyring import Keyring
from replaystate_storage.sql import SQL

Progress = Callable[[int, int], None]
"""Hears how much is done, and out of how much."""


def no_progress(done: int, total: int) -> None:
    pass


@dataclass(frozen=True)
class Change:
    """A transaction that no other administrative change overlaps."""

    connection: Connection
    keyring: Keyring
    actor: str

    async def audit(self, action: str, tenant: str | None = None, /, **details: object) -> None:
        detail = " ".join(f"{name}={_written(value)}" for name, value in details.items())
        await self.connection.execute(SQL["audit"], self.actor, action, tenant, detail)

    async def tenant(self, name: str) -> Record:
        row = await self.connection.fetchrow(SQL["find_tenant"], name)
        if row is None:
            raise unknown_tenant(name)
        return row

    async def primary_key_id(self) -> str | None:
        key_id: str | None = await self.connection.fetchval(SQL["read_primary_key"])
        return key_id


@dataclass(frozen=True)
class Session:
    database: Database
    keyring: Keyring
    actor: str

    @asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        async with self.database.transaction() as connection:
            await connection.execute(SQL["lock_administration"])
            yield Change(connection, self.keyring, self.actor)


def unknown_tenant(name: str) -> RefusedError:
    return RefusedError(f"there is no tenant {name!r}")


def _written(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value / timedelta(days=1):g}d"
    return "none" if value is None else str(value)
