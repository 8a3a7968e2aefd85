"""Creating, changing and deleting tenants."""

import re
from collections.abc import Collection
from dataclasses import asdict, astuple, dataclass, replace
from datetime import datetime, timedelta
from typing import Self, TypedDict, Unpack
from uuid import uuid4

from asyncpg import Record

from replaystate_storage.admin.session import Change, Progress, Session, no_progress
from replaystate_storage.admin.tokens import issue
from replaystate_storage.errors import RefusedError
from replaystate_storage.retention import DEFAULT_RETENTION, purge_tenant
from replaystate_storage.sealing import new_key
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import Limits, Mode, Permission, secret_context

# Names become metric labels and log fields.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


class PolicyChanges(TypedDict, total=False):
    mode: Mode
    retention: timedelta | None
    max_calls_in_flight: int | None
    max_bytes_in_flight: int | None
    max_stored_bytes: int


@dataclass(frozen=True)
class Policy:
    """What an operator sets for a tenant. With no `retention`, threads never expire."""

    mode: Mode = Mode.ENFORCE
    retention: timedelta | None = DEFAULT_RETENTION
    max_calls_in_flight: int | None = None
    max_bytes_in_flight: int | None = None
    max_stored_bytes: int = Limits().stored_bytes

    @classmethod
    def from_row(cls, row: Record) -> Self:
        return cls(Mode(row["mode"]), row["retention"], *astuple(Limits.from_row(row)))


@dataclass(frozen=True)
class TenantInfo:
    name: str
    policy: Policy
    stored_bytes: int
    root_key_id: str
    created_at: datetime


class Tenants:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(
        self,
        name: str,
        permissions: Collection[Permission] = tuple(Permission),
        **policy: Unpack[PolicyChanges],
    ) -> str:
        """Return the new tenant's first token, which has `permissions`."""
        async with self._session.change() as change:
            return await create(change, name, permissions, Policy(**policy))

    async def update(self, name: str, **changes: Unpack[PolicyChanges]) -> None:
        async with self._session.change() as change:
            row = await change.tenant(name)
            policy = replace(Policy.from_row(row), **changes)
            await change.connection.execute(SQL["update_tenant"], row["id"], *astuple(policy))
            await change.audit("tenant.update", name, **changes)

    async def delete(self, name: str, progress: Progress = no_progress) -> None:
        """Destroy the tenant's key and tokens, then remove its threads in batches.

        If this is interrupted after the first step, the replicas finish it.
        """
        async with self._session.change() as change:
            tenant_id = (await change.tenant(name))["id"]
            total = await change.connection.fetchval(SQL["count_threads"], tenant_id)
            await change.connection.execute(SQL["delete_tenant"], tenant_id)
            await change.audit("tenant.delete", name, threads=total)
        await purge_tenant(self._session.database, tenant_id, lambda done: progress(done, total))

    async def list(self) -> list[TenantInfo]:
        return [
            TenantInfo(
                name=row["name"],
                policy=Policy.from_row(row),
                stored_bytes=row["stored_bytes"],
                root_key_id=row["root_key_id"],
                created_at=row["created_at"],
            )
            for row in await self._session.database.fetch(SQL["list_tenants"])
        ]


async def create(
    change: Change, name: str, permissions: Collection[Permission], policy: Policy
) -> str:
    if not _NAME.fullmatch(name):
        raise RefusedError(
            "a tenant's name is 1 to 63 ASCII letters, digits, dots, dashes and underscores, "
            "and starts with a letter or digit"
        )
    if await change.connection.fetchrow(SQL["find_tenant"], name):
        raise RefusedError(
            f"tenant {name} already exists; `replaystate token create {name}` gives it a new token"
        )
    key_id = await change.primary_key_id()
    if key_id is None:
        key_id = change.keyring.key_ids[0]
        await change.connection.execute(SQL["set_primary_key"], key_id)
        await change.audit("key.promote", id=key_id)
    tenant_id = uuid4()
    wrapped = await change.keyring.wrap(key_id, new_key(), secret_context(tenant_id, name))
    await change.connection.execute(
        SQL["create_tenant"], tenant_id, *astuple(policy), name, key_id, wrapped
    )
    await change.audit("tenant.create", name, **asdict(policy))
    return await issue(change, name, permissions)
