"""The connection pool: deadlines, durable transactions, and the driver's errors made ours."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import asyncpg
from asyncpg import Record

from replaystate_storage.errors import (
    ConfigurationError,
    DataLossError,
    DeadlineError,
    StorageError,
    UnavailableError,
)
from replaystate_storage.sql import SQL

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[Record]
else:
    Connection = asyncpg.pool.PoolConnectionProxy

CONNECT_SECONDS = 5
PING_SECONDS = 1.5
_CLEANUP_SECONDS = 2
_PATIENCE_TICKS = 50

_DRIVER_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.exceptions.TargetServerAttributeNotMatched,
)
# SQLSTATE prefixes: connection, read-only, login, no database or schema or table (as during a
# restore), rollback, resources, lock timeout, operator intervention, I/O.
_PASSING_FAULTS = ("08", "25", "28", "3D", "3F", "42P01", "40", "53", "55P03", "57", "58")


@asynccontextmanager
async def deadline(seconds: float | None) -> AsyncIterator[None]:
    """Cancel the block after `seconds`, and with it any statement that Postgres is running."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise DeadlineError("the deadline passed before storage had answered") from None


@asynccontextmanager
async def _patience(seconds: float) -> AsyncIterator[None]:
    """A timeout that stretches while the loop is slow, which is no fault of Postgres."""

    async def count_down() -> None:
        for _ in range(_PATIENCE_TICKS):
            await asyncio.sleep(seconds / _PATIENCE_TICKS)
        timeout.reschedule(0)

    async with asyncio.timeout(None) as timeout:
        counting = asyncio.create_task(count_down())
        try:
            yield
        finally:
            counting.cancel()


class Database:
    """Connects on demand, so it outlasts any outage. No result depends on a session's state."""

    def __init__(self, url: str, *, pool_size: int = 2, pgbouncer: bool = False) -> None:
        options: dict[str, Any] = {
            "min_size": 0,
            "init_size": 0,
            "max_queries": 2**62,
            "connect": _connect,
            "init": None if pgbouncer else _set_up_session,
            "reset": _keep_session,
            "statement_cache_size": 0 if pgbouncer else 100,
            "server_settings": {"application_name": "replaystate"},
        }
        self._pool = asyncpg.create_pool(url, max_size=pool_size, **options)
        # Pings have a connection of their own, so that a busy pool does not look like an outage.
        self._ping_pool = asyncpg.create_pool(url, max_size=1, **options)
        self._cleanups: set[asyncio.Task[None]] = set()
        self._is_silent = False
        self.waiting = 0

    async def __aenter__(self) -> Self:
        await self._pool
        await self._ping_pool
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*self._cleanups)
        self._pool.terminate()
        self._ping_pool.terminate()

    @property
    def connections(self) -> int:
        return self._pool.get_size()

    @property
    def idle_connections(self) -> int:
        return self._pool.get_idle_size()

    async def fetch(self, query: str, *arguments: object) -> list[Record]:
        """Run one statement in a transaction of its own."""
        async with self._connection(self._pool) as connection:
            return await connection.fetch(query, *arguments)

    async def fetch_row(self, query: str, *arguments: object) -> Record | None:
        rows = await self.fetch(query, *arguments)
        return rows[0] if rows else None

    async def fetch_many(self, query: str, arguments: Iterable[tuple[object, ...]]) -> list[Record]:
        """Run a statement once for each of `arguments`, in one transaction and one round trip.

        They are read only when a connection is ready.
        """
        async with self._connection(self._pool) as connection:
            return await connection.fetchmany(query, arguments)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        """A transaction that is on disk when the block ends, whatever the database's default."""
        async with self._connection(self._pool) as connection:
            await connection.execute(SQL["begin"])
            yield connection
            await connection.execute("COMMIT")

    async def ping(self) -> None:
        """Raise `UnavailableError` unless Postgres answers.

        A refused connection fails fast by itself. Silence does not, so after a ping that gets no
        answer every statement fails at once, until a later ping gets one.
        """
        for _ in range(2):  # One timeout may only mean that this process was stalled.
            with suppress(TimeoutError):
                async with _patience(PING_SECONDS), self._connection(self._ping_pool) as connection:
                    await connection.execute("SELECT")
                self._is_silent = False
                return
        self._is_silent = True
        await self._pool.expire_connections()
        raise UnavailableError("Postgres does not answer")

    @asynccontextmanager
    async def _connection(self, pool: "asyncpg.Pool[Record]") -> AsyncIterator[Connection]:
        if self._is_silent and pool is self._pool:
            raise UnavailableError("Postgres does not answer")
        try:
            self.waiting += 1
            try:
                connection = await pool.acquire()
            finally:
                self.waiting -= 1
            try:
                yield connection
            except BaseException:
                # The caller does not wait for a cancellation that may never be answered.
                cleanup = asyncio.create_task(_clean_up(pool, connection))
                self._cleanups.add(cleanup)
                cleanup.add_done_callback(self._cleanups.discard)
                raise
            await pool.release(connection)
        except _DRIVER_ERRORS as error:
            if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                await pool.expire_connections()  # After a failover they lead to a standby.
            raise _translate(error) from None


async def _connect(*arguments: Any, **options: Any) -> "asyncpg.Connection[Record]":
    try:
        async with _patience(CONNECT_SECONDS):
            connection: asyncpg.Connection[Record] = await asyncpg.connect(*arguments, **options)
    except OSError:
        raise
    except asyncpg.UndefinedObjectError as error:
        # asyncpg sends each parameter that it does not know to Postgres, as a setting.
        raise ConfigurationError(f"remove a parameter from the database URL: {error}") from None
    except (ValueError, IndexError, OverflowError):
        # The driver's message may quote a piece of the password.
        raise ConfigurationError(
            "the database URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with special characters percent-encoded"
        ) from None
    return connection


async def _set_up_session(connection: "asyncpg.Connection[Record]") -> None:
    # A prepared statement keeps its plan, and a scan that suited an empty table would stay. A
    # stricter isolation would only make calls fail on each other's writes.
    await connection.execute(
        "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;"
        "SET default_transaction_isolation = 'read committed'"
    )


async def _keep_session(_: object) -> None:
    """Stands in for the pool's reset query, which would cost a round trip."""


async def _clean_up(pool: "asyncpg.Pool[Record]", connection: Connection) -> None:
    try:
        async with asyncio.timeout(_CLEANUP_SECONDS):
            # This waits for the cancellation. BEGIN spares ROLLBACK a warning in Postgres's log.
            in_transaction = connection.is_in_transaction()
            await connection.execute("ROLLBACK" if in_transaction else "BEGIN; ROLLBACK")
    except _DRIVER_ERRORS:
        try:
            connection.terminate()
        except asyncpg.InterfaceError:
            return  # The pool has already taken the lost connection back.
    await pool.release(connection)


def _translate(error: Exception) -> StorageError:
    if isinstance(error, OSError):
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        if type(error) is ConnectionError and "SSL" in str(error):
            reason = "it does not offer TLS, which `sslmode` requires"
        return UnavailableError(f"cannot reach Postgres: {reason or type(error).__name__}")
    if not isinstance(error, asyncpg.PostgresError):
        if isinstance(error, ValueError):  # An argument that does not fit; the text quotes it.
            return StorageError("a value does not fit its database column")
        return UnavailableError("the connection to Postgres was lost")
    code, message = error.sqlstate or "", error.args[0]
    if code.startswith(_PASSING_FAULTS):
        return UnavailableError(f"Postgres is unavailable: {message}")
    if code == "42501":
        return ConfigurationError(f"the database role lacks a right: {message}")
    if code in ("26000", "42P05"):
        return ConfigurationError("prepared statements are lost; behind a pooler, set --pgbouncer")
    if code in ("XX001", "XX002"):
        return DataLossError(f"Postgres reports corruption: {message}")
    if code == "23505" and getattr(error, "table_name", None) == "records":
        return DataLossError("the thread has a record out of place; restore or delete the thread")
    if code.startswith("22"):  # These quote the value.
        return StorageError(f"a value does not fit its database column (SQLSTATE {code})")
    return StorageError(f"Postgres refused a statement: {message} (SQLSTATE {code})")
