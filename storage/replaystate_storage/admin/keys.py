"""Rotating the root key while replicas serve: promote, rewrap, verify, retire."""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta

from replaystate_storage.admin.session import Progress, Session, no_progress
from replaystate_storage.admin.verification import Verification, verify
from replaystate_storage.errors import DataLossError, RefusedError
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import secret_context, unwrap_secret

_REPLICA_SILENCE = timedelta(seconds=10)  # After which a replica is taken to be gone.


@dataclass(frozen=True)
class KeyInfo:
    id: str
    is_primary: bool
    tenants: int
    """How many tenants' keys it wraps."""
    in_keyring: bool


class RootKeys:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._database = session.database
        self._keyring = session.keyring

    async def promote(self, key_id: str, *, wait_seconds: float = 15) -> None:
        """Make a key the one that wraps from now on, once every running replica holds it."""
        await self._keyring.reload()
        if key_id not in self._keyring.key_ids:
            raise _unknown_key()
        give_up_at = time.monotonic() + wait_seconds
        while lacking := await self._database.fetch(
            SQL["list_replicas_without_key"], key_id, _REPLICA_SILENCE
        ):
            if time.monotonic() >= give_up_at:
                hosts = ", ".join(row["host"] for row in lacking)
                raise RefusedError(
                    f"key {key_id} has not reached the keyring of the replicas on {hosts}; "
                    "update their keyring, and try again"
                )
            await asyncio.sleep(0.2)
        async with self._session.change() as change:
            await change.connection.execute(SQL["demote_primary_key"])
            await change.connection.execute(SQL["set_primary_key"], key_id)
            await change.audit("key.promote", id=key_id)

    async def rewrap(self, progress: Progress = no_progress) -> int:
        """Wrap every tenant's key with the primary key, and count them. Safe to interrupt."""
        names = [row["name"] for row in await self._database.fetch(SQL["list_tenants_to_rewrap"])]
        damaged = []
        for done, name in enumerate(names, 1):
            try:
                await self._rewrap(name)
            except DataLossError:
                damaged.append(name)
            progress(done, len(names))
        if damaged:
            raise DataLossError(
                f"the keys of these tenants fail to open: {', '.join(damaged)}. "
                "All others are rewrapped"
            )
        return len(names)

    async def verify(
        self, *, records: bool = False, progress: Progress = no_progress
    ) -> Verification:
        """Open every tenant's and thread's key, and with `records` every record."""
        return await verify(self._database, self._keyring, records, progress)

    async def retire(self, key_id: str) -> None:
        """Make sure that the database has no more use for a key, so it can leave the keyring."""
        await self._keyring.reload()
        async with self._session.change() as change:
            rows = await change.connection.fetch(SQL["list_root_keys"])
            key = next((row for row in rows if row["id"] == key_id), None)
            if key is None and key_id not in self._keyring.key_ids:
                raise _unknown_key()
            if (key and key["is_primary"]) or list(self._keyring.key_ids) == [key_id]:
                raise RefusedError(f"key {key_id} is the primary key; promote another first")
            if key and key["tenants"]:
                raise RefusedError(
                    f"key {key_id} is still in use by {key['tenants']} tenant(s); "
                    "run `replaystate keys rewrap` first"
                )
            await change.connection.execute(SQL["delete_root_key"], key_id)
            await change.audit("key.retire", id=key_id)

    async def note_added(self, key_id: str) -> None:
        """Record in the audit log that a key has joined the keyring."""
        async with self._session.change() as change:
            await change.audit("key.add", id=key_id)

    async def list(self) -> list[KeyInfo]:
        await self._keyring.reload()
        held = self._keyring.key_ids
        keys = {key_id: KeyInfo(key_id, False, 0, True) for key_id in held}
        for key_id, is_primary, tenants in await self._database.fetch(SQL["list_root_keys"]):
            keys[key_id] = KeyInfo(key_id, is_primary, tenants, key_id in held)
        return [*keys.values()]

    async def _rewrap(self, name: str) -> None:
        async with self._session.change() as change:
            row = await change.connection.fetchrow(SQL["find_tenant"], name)
            key_id = await change.primary_key_id()
            if row is None or key_id is None:  # Deleted meanwhile.
                return
            secret = await unwrap_secret(self._keyring, row)
            context = secret_context(row["id"], name)
            wrapped = await self._keyring.wrap(key_id, secret, context)
            # The only copy is about to be replaced.
            if await self._keyring.unwrap(key_id, wrapped, context) != secret:
                raise RefusedError(f"key {key_id} does not unwrap what it wraps")
            await change.connection.execute(SQL["rewrap_tenant"], row["id"], key_id, wrapped)
            await change.audit("key.rewrap", name, old=row["root_key_id"], new=key_id)


def _unknown_key() -> RefusedError:
    return RefusedError("there is no key with that id; see `replaystate keys list`")
