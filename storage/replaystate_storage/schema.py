"""Versioned migrations, and the rights of the service's database role."""

from dataclasses import dataclass

from replaystate_storage.database import Connection, Database
from replaystate_storage.errors import ConfigurationError, RefusedError, SchemaError
from replaystate_storage.sql import MIGRATIONS, SQL

SCHEMA_VERSION = max(MIGRATIONS)
OLDEST_POSTGRES = 14


@dataclass(frozen=True)
class Migration:
    """The schema's version before and after a run. 0 is an empty database."""

    before: int
    after: int


async def read_version(database: Database) -> int:
    """Raises `SchemaError` if Postgres is too old or the schema too new for this release."""
    async with database.transaction() as connection:
        return await _read_version(connection)


async def require_current(database: Database) -> None:
    if (version := await read_version(database)) < SCHEMA_VERSION:
        raise _outdated(version)


async def upgrade(database: Database, actor: str, service_role: str | None = None) -> Migration:
    """Apply what is pending, in one transaction. Of several runs at once, one does the work.

    `service_role`, and every role that had the service's rights before, gets those that are new.
    """
    if (before := await read_version(database)) >= SCHEMA_VERSION:
        return Migration(before, before)
    try:
        async with database.transaction() as connection:
            await connection.execute(SQL["lock_administration"])
            if (before := await _read_version(connection)) < SCHEMA_VERSION:
                roles = {row[0] for row in await connection.fetch(SQL["list_service_roles"])}
                await _apply(connection, before, actor)
                for role in sorted(roles | {service_role} if service_role else roles):
                    await _grant(connection, role, actor)
    except ConfigurationError as error:
        raise _outdated(before, f" ({error})") from None
    return Migration(before, max(before, SCHEMA_VERSION))


async def grant_service_rights(database: Database, role: str, actor: str) -> None:
    async with database.transaction() as connection:
        await connection.execute(SQL["lock_administration"])
        await _grant(connection, role, actor)


async def _apply(connection: Connection, before: int, actor: str) -> None:
    (found,) = await connection.fetch(SQL["describe_database"])
    if not found["has_namespace"]:
        await connection.execute(SQL["create_namespace"])
    if not found["has_schema"]:
        await connection.execute(SQL["create_migrations_table"])
    for version, script in MIGRATIONS.items():
        if version > before:
            await connection.execute(SQL["note_migration"], version)
            await connection.execute(script)
            await connection.execute(
                SQL["audit"], actor, "schema.migrate", None, f"version={version}"
            )


async def _grant(connection: Connection, role: str, actor: str) -> None:
    quoted = await connection.fetchval(SQL["quote_role"], role)
    if quoted is None:
        raise RefusedError(f"there is no database role {role!r}; make it with CREATE ROLE")
    await connection.execute(SQL["grant_service_rights"].format(role=quoted))
    await connection.execute(SQL["audit"], actor, "schema.grant", None, f"role={role}")


async def _read_version(connection: Connection) -> int:
    (found,) = await connection.fetch(SQL["describe_database"])
    if found["major_version"] < OLDEST_POSTGRES:
        raise SchemaError(
            f"Postgres {found['major_version']} is too old; {OLDEST_POSTGRES} or later is needed"
        )
    if not found["has_schema"]:
        return 0
    (schema,) = await connection.fetch(SQL["read_schema_version"])
    if schema["oldest_compatible"] > SCHEMA_VERSION:
        raise SchemaError(
            f"the database has schema version {schema['version']}, which this release "
            f"(version {SCHEMA_VERSION}) cannot use; upgrade replaystate"
        )
    return int(schema["version"])


def _outdated(version: int, cause: str = "") -> SchemaError:
    return SchemaError(
        f"the database has schema version {version}, and this release needs {SCHEMA_VERSION}; "
        f"run `replaystate migrate` as the database's owner{cause}"
    )
