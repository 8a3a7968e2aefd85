"""From settings to a store that is ready for use."""

import getpass
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog

from replaystate_storage import embedded, schema
from replaystate_storage.admin import Admin, tenants
from replaystate_storage.admin.session import Session
from replaystate_storage.database import Database
from replaystate_storage.errors import WrongKeyError
from replaystate_storage.files import write_secret
from replaystate_storage.keyring import FileKeyring, Keyring
from replaystate_storage.settings import StoreSettings
from replaystate_storage.sql import SQL
from replaystate_storage.store import Store
from replaystate_storage.tenant import Permission
from replaystate_storage.thread_state import V

DEFAULT_CACHE_BYTES = 256 << 20

log = structlog.get_logger(__name__)


@asynccontextmanager
async def open_store(
    settings: StoreSettings,
    new_view: Callable[[], V],
    cache_bytes: int = DEFAULT_CACHE_BYTES,
    *,
    keyring: Keyring | None = None,
) -> AsyncIterator[Store[V]]:
    """Open the store for serving, and run its upkeep until the block ends.

    Starts the embedded Postgres if there is no database URL, and applies pending migrations. With
    a data directory and an empty database, it makes a root key, the tenant `default` and its
    token file. `keyring` replaces the keyring file. Raises a `StorageError` that says what is
    wrong: `UnavailableError` is worth a retry.
    """
    async with _locate(settings, create=True, serve=True) as (owner_url, service_url):
        async with Database(owner_url, pgbouncer=settings.pgbouncer) as database:
            await _upgrade(settings, database)
            session = Session(database, keyring or FileKeyring(settings.keyring_path), _actor())
            if await _set_up_first_use(settings, session):
                log.info("default_tenant_created", token_file=str(settings.token_path))
            await _check_keys(session)
        async with Database(
            service_url, pool_size=settings.pool_size, pgbouncer=settings.pgbouncer
        ) as database:
            store = Store(database, session.keyring, new_view, cache_bytes)
            async with store.upkeep.running():
                yield store


@asynccontextmanager
async def open_admin(
    settings: StoreSettings, *, create: bool = False, keyring: Keyring | None = None
) -> AsyncIterator[Admin]:
    """Open the store for administration, whether or not a service is running on it.

    With `create`, a store that does not exist yet is set up as `open_store` would. Without it,
    opening changes nothing, and succeeds only if Postgres answers (else `UnavailableError`), the
    schema is current (`SchemaError`) and the keyring has the keys in use (`WrongKeyError`).
    """
    async with (
        _locate(settings, create=create) as (url, _),
        Database(url, pgbouncer=settings.pgbouncer) as database,
    ):
        session = Session(database, keyring or FileKeyring(settings.keyring_path), _actor())
        if create:
            await _upgrade(settings, database)
            await _set_up_first_use(settings, session)
        else:
            await schema.require_current(database)
        await _check_keys(session)
        yield Admin(session)


async def migrate(
    settings: StoreSettings, *, service_role: str | None = None, dry_run: bool = False
) -> schema.Migration:
    """Apply pending migrations, and give `service_role` what `serve` needs. Needs no keyring."""
    async with (
        _locate(settings, create=not dry_run) as (url, _),
        Database(url, pgbouncer=settings.pgbouncer) as database,
    ):
        if dry_run:
            version = await schema.read_version(database)
            return schema.Migration(version, max(version, schema.SCHEMA_VERSION))
        return await _upgrade(settings, database, service_role)


@asynccontextmanager
async def _locate(
    settings: StoreSettings, *, create: bool, serve: bool = False
) -> AsyncIterator[tuple[str, str]]:
    """The URLs for the schema's owner and for the service."""
    if settings.database_url:
        yield settings.database_url, settings.database_url
    else:
        async with embedded.running(settings.directory, create=create, serve=serve) as urls:
            yield urls


async def _upgrade(
    settings: StoreSettings, database: Database, service_role: str | None = None
) -> schema.Migration:
    own_role = None if settings.database_url else embedded.SERVICE_ROLE
    migration = await schema.upgrade(database, _actor(), own_role)
    if service_role:
        await schema.grant_service_rights(database, service_role, _actor())
    return migration


async def _set_up_first_use(settings: StoreSettings, session: Session) -> bool:
    if not settings.uses_directory:
        return False
    async with session.change() as change:
        if await change.primary_key_id() is not None:
            return False
        keyring = session.keyring
        if isinstance(keyring, FileKeyring) and not settings.keyring_file and not keyring.exists():
            keyring.add()
        await keyring.reload()
        token = await tenants.create(change, "default", tuple(Permission), tenants.Policy())
        # Before the commit: a crash in between leaves an empty database, not a lost token.
        write_secret(settings.token_path, f"{token}\n")
    return True


async def _check_keys(session: Session) -> None:
    rows = await session.database.fetch(SQL["list_root_keys"])
    needed = [row["id"] for row in rows if row["is_primary"] or row["tenants"]]
    keyring = session.keyring
    advice = "Use the keyring that belongs to this database; a new key cannot read its data"
    if needed and isinstance(keyring, FileKeyring) and not keyring.exists():
        raise WrongKeyError(
            f"the database is encrypted, and there is no keyring at {keyring.path}. {advice}"
        )
    await keyring.reload()
    if missing := [key_id for key_id in needed if key_id not in keyring.key_ids]:
        raise WrongKeyError(
            f"wrong root key: the database needs {', '.join(missing)}, and the keyring holds "
            f"{', '.join(keyring.key_ids)}. {advice}"
        )


def _actor() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"
