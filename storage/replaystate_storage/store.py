"""The store as a serving replica uses it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic

from replaystate_storage.authentication import Authenticator
from replaystate_storage.database import Database
from replaystate_storage.keyring import Keyring
from replaystate_storage.tenant import Grant
from replaystate_storage.thread_state import V
from replaystate_storage.threads import Threads
from replaystate_storage.upkeep import Upkeep


@dataclass(frozen=True)
class Stats:
    """Figures for metrics. Totals count from this replica's start."""

    stored_bytes: Mapping[str, int]
    """By tenant name, for the whole database, at most five seconds old."""
    purge_lag_seconds: float
    """How long the most overdue thread has been waiting for its purge."""
    purged_threads_total: int
    damaged_records_total: int
    """Times that a record or a thread key was read and failed to open."""
    cache_bytes: int
    cache_budget_bytes: int
    cache_hits_total: int
    cache_misses_total: int
    sent_batches_total: int
    failed_batches_total: int
    pool_connections: int
    pool_idle_connections: int
    pool_waiting_calls: int


class Store(Generic[V]):
    """Made by `open_store`, which also runs `upkeep` in the background."""

    def __init__(
        self, database: Database, keyring: Keyring, new_view: Callable[[], V], cache_bytes: int
    ) -> None:
        self.threads = Threads(database, new_view, cache_bytes)
        self.upkeep = Upkeep(database, keyring, self.threads.note_uses)
        self._database = database
        self._authenticator = Authenticator(database, keyring)

    async def authenticate(self, token: str) -> Grant:
        """Say what a token allows, or raise `InvalidTokenError`.

        The answer is reused for two seconds. Also raises `UnavailableError`, `DataLossError` if the
        tenant's key is damaged, and `WrongKeyError` if this replica's keyring lacks the root key
        that wraps it.
        """
        return await self._authenticator.authenticate(token)

    @property
    def is_healthy(self) -> bool:
        """Whether Postgres answered the last ping. There are two a second."""
        return self.upkeep.is_healthy

    def stats(self) -> Stats:
        """Does no I/O."""
        counters = self.threads.counters
        return Stats(
            stored_bytes=self.upkeep.stored_bytes,
            purge_lag_seconds=self.upkeep.purge_lag_seconds,
            purged_threads_total=self.upkeep.purged_threads,
            damaged_records_total=counters.damaged_records,
            cache_bytes=self.threads.cache_bytes,
            cache_budget_bytes=self.threads.cache_budget_bytes,
            cache_hits_total=counters.cache_hits,
            cache_misses_total=counters.cache_misses,
            sent_batches_total=counters.sent_batches,
            failed_batches_total=counters.failed_batches,
            pool_connections=self._database.connections,
            pool_idle_connections=self._database.idle_connections,
            pool_waiting_calls=self._database.waiting,
        )
