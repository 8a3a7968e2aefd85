"""What a replica does in the background."""

import asyncio
import random
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

import structlog

from replaystate_storage import retention
from replaystate_storage.database import Database, deadline
from replaystate_storage.errors import StorageError, UnavailableError
from replaystate_storage.keyring import Keyring
from replaystate_storage.sql import SQL

log = structlog.get_logger(__name__)

_JOB_SECONDS = 30


class Upkeep:
    """Each job repeats while the store is open, and may also be awaited to have it done now."""

    def __init__(
        self, database: Database, keyring: Keyring, note_uses: Callable[[], Awaitable[None]]
    ) -> None:
        self.is_healthy = True
        self.stored_bytes: dict[str, int] = {}
        self.purge_lag_seconds = 0.0
        self.purged_threads = 0
        self.note_uses = note_uses
        self._database = database
        self._keyring = keyring
        self._replica_id = uuid4()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.reload_keyring()
        await self.measure()
        tasks = [
            asyncio.create_task(_repeat(job, every_seconds, limit_seconds))
            for job, every_seconds, limit_seconds in (
                (self.check_health, 0.5, None),
                (self.reload_keyring, 2, _JOB_SECONDS),
                (self.note_uses, 2, _JOB_SECONDS),
                (self.measure, 5, _JOB_SECONDS),
                (self.purge, 60, None),
            )
        ]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(StorageError):
                async with deadline(2):
                    await self.note_uses()
                    await self._database.fetch(SQL["withdraw_replica"], self._replica_id)

    async def check_health(self) -> None:
        try:
            await self._database.ping()
        except StorageError as error:
            if self.is_healthy:
                log.error("database_unavailable", reason=str(error))
            self.is_healthy = False
        else:
            if not self.is_healthy:
                log.info("database_available")
            self.is_healthy = True

    async def reload_keyring(self) -> None:
        """Also tells `keys promote` which keys this replica holds."""
        try:
            await self._keyring.reload()
        finally:
            await self._database.fetch(
                SQL["announce_replica"],
                self._replica_id,
                socket.gethostname(),
                list(self._keyring.key_ids),
            )

    async def measure(self) -> None:
        sizes = await self._database.fetch(SQL["list_stored_bytes"])
        self.stored_bytes = {row["name"]: row["stored_bytes"] for row in sizes}
        late = await self._database.fetch(SQL["list_overdue_tenants"], retention.USE_PRECISION)
        self.purge_lag_seconds = max((row["overdue"].total_seconds() for row in late), default=0)

    async def purge(self) -> None:
        erased = await retention.purge(self._database)
        self.purged_threads += erased


async def _repeat(
    job: Callable[[], Awaitable[None]], every_seconds: float, limit_seconds: float | None
) -> None:
    last_failure = None
    while True:
        await asyncio.sleep(every_seconds * random.uniform(0.8, 1))  # Replicas drift apart.
        try:
            async with deadline(limit_seconds):
                await job()
            last_failure = None
        except Exception as error:
            failure = str(error) if isinstance(error, StorageError) else type(error).__name__
            is_known_outage = isinstance(error, UnavailableError) and last_failure is not None
            if failure != last_failure and not is_known_outage:
                log.warning("upkeep_failed", job=job.__name__, reason=failure)
            last_failure = failure
