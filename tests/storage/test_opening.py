"""First starts, migrations, roles and backups."""

import asyncio
import stat
import traceback
from dataclasses import replace

import asyncpg
import pytest

from replaystate_storage import (
    SCHEMA_VERSION,
    ConfigurationError,
    FileKeyring,
    Permission,
    RefusedError,
    SchemaError,
    StorageError,
    StoreSettings,
    WrongKeyError,
    migrate,
    open_admin,
    open_store,
    schema,
)
from tests.storage.support import ListView, open_replica
from tests.support.postgres import PASSWORD, database_name, sql


async def open_and_close(settings):
    async with open_store(settings, ListView):
        pass


async def test_replicas_that_start_together_share_one_schema_key_and_token(settings):
    async def start_and_write(number):
        async with open_replica(settings) as replica:
            await replica.fill(b"%d" % number)

    await asyncio.gather(*map(start_and_write, range(4)))
    async with open_replica(settings) as replica, open_admin(settings) as admin:
        assert len(await replica.read()) == 4
        assert len(await admin.keys.list()) == 1
        (token,) = await admin.tokens.list()
        assert (token.tenant, set(token.permissions)) == ("default", set(Permission))
    for path in (settings.token_path, settings.keyring_path):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_of_concurrent_migrations_one_does_the_work(settings):
    assert (await migrate(settings, dry_run=True)).before == 0
    with pytest.raises(SchemaError, match="replaystate migrate"):
        async with open_admin(settings):
            pass
    runs = await asyncio.gather(*(migrate(settings) for _ in range(5)))
    assert sorted(run.before for run in runs) == [0] + [SCHEMA_VERSION] * 4
    assert not settings.data_dir.exists()


async def test_a_migration_is_all_or_nothing_and_older_code_keeps_working(
    settings, one, monkeypatch
):
    following = SCHEMA_VERSION + 1
    change = "ALTER TABLE replaystate.records ADD note text;"
    await one.fill(b"before")
    with monkeypatch.context() as patch:
        patch.setattr(schema, "SCHEMA_VERSION", following)
        patch.setitem(schema.MIGRATIONS, following, change + "SELECT nonsense")
        with pytest.raises(StorageError, match="nonsense"):
            await migrate(settings)
        patch.setitem(schema.MIGRATIONS, following, change)
        assert await migrate(settings) == schema.Migration(SCHEMA_VERSION, following)
    await one.fill(b"after")
    await open_and_close(settings)
    sql(settings.database_url, "UPDATE replaystate.migrations SET oldest_compatible = version")
    with pytest.raises(SchemaError, match="upgrade replaystate"):
        await open_and_close(settings)


async def test_a_later_migration_grants_the_service_role_unasked(
    settings, start, postgres, monkeypatch
):
    retired, retired_url = postgres.create_role(settings.database_url)
    await migrate(settings, service_role=retired)
    sql(settings.database_url, f"REVOKE ALL ON ALL TABLES IN SCHEMA replaystate FROM {retired}")
    reader, reader_url = postgres.create_role(settings.database_url)
    sql(settings.database_url, f"GRANT pg_read_all_data TO {reader}")

    grant = schema.SQL["grant_service_rights"] + "GRANT INSERT ON replaystate.notes TO {role};"
    monkeypatch.setitem(schema.SQL, "grant_service_rights", grant)
    monkeypatch.setitem(schema.MIGRATIONS, SCHEMA_VERSION + 1, "CREATE TABLE replaystate.notes ()")
    monkeypatch.setattr(schema, "SCHEMA_VERSION", SCHEMA_VERSION + 1)
    await migrate(settings)

    insert = "INSERT INTO replaystate.notes DEFAULT VALUES"
    sql(start.url, insert)
    for url in (retired_url, reader_url):
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            sql(url, insert)


async def test_a_mounted_keyring_needs_no_directory_and_makes_no_tenant(database_url, tmp_path):
    settings = StoreSettings(database_url=database_url, keyring_file=tmp_path / "keyring")
    with pytest.raises(ConfigurationError, match="cannot read the keyring"):
        await open_and_close(settings)
    FileKeyring(settings.keyring_file).add()
    async with open_store(settings, ListView) as store, open_admin(settings) as admin:
        assert await admin.tenants.list() == []
        assert (await store.authenticate(await admin.tenants.create("a"))).tenant.name == "a"
    assert [path.name for path in tmp_path.iterdir()] == ["keyring"]


async def test_a_missing_or_wrong_root_key_is_refused_and_none_is_made(settings, admin):
    settings.keyring_path.unlink()
    with pytest.raises(WrongKeyError, match="no keyring"):
        await open_and_close(settings)
    assert not settings.keyring_path.exists()
    FileKeyring(settings.keyring_path).add()
    with pytest.raises(WrongKeyError, match="wrong root key"):
        await open_and_close(settings)


async def test_a_deleted_default_tenant_does_not_return(settings, admin):
    await admin.tenants.delete("default")
    await open_and_close(settings)
    assert await admin.tenants.list() == []


async def test_the_service_role_can_do_no_more_than_serve(settings, start):
    for statement in [
        "UPDATE replaystate.records SET blob = ''",
        "TRUNCATE replaystate.records",
        "DROP TABLE replaystate.records",
        "CREATE TABLE replaystate.extra ()",
        "UPDATE replaystate.tenants SET mode = 'observe'",
        "UPDATE replaystate.tenants_with_usage SET mode = 'observe'",
        "INSERT INTO replaystate.deleted_tenants SELECT id FROM replaystate.tenants",
        "UPDATE replaystate.tokens SET revoked_at = NULL",
        "DELETE FROM replaystate.root_keys",
        "DELETE FROM replaystate.audit_log",
        "INSERT INTO replaystate.audit_log (database_role) VALUES ('postgres')",
    ]:
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            sql(start.url, statement)
    async with open_admin(replace(settings, database_url=start.url)) as admin:
        with pytest.raises(ConfigurationError, match="lacks a right"):
            await admin.tenants.create("a")


async def test_migrating_takes_the_databases_owner_but_no_superuser(settings, postgres):
    role, url = postgres.create_role(settings.database_url)
    own = replace(settings, database_url=url)
    with pytest.raises(SchemaError, match="as the database's owner"):
        await open_and_close(own)
    sql(postgres.url(), f"ALTER DATABASE {database_name(url)} OWNER TO {role}")
    await open_and_close(own)
    with pytest.raises(RefusedError, match="no database role"):
        await migrate(own, service_role="x; DROP SCHEMA replaystate")


async def test_a_dump_shows_nothing_and_opens_whole_elsewhere(settings, one, postgres):
    await one.append(b"marker-payload", "marker-thread", identity=b"marker-i", lookup=b"marker-l")
    receipt = one.tenant.seal_receipt("t", b"sent")
    dump = postgres.dump(settings.database_url)
    token_secret = settings.token_path.read_text().strip().rpartition("_")[2]
    for secret in ("marker", token_secret, settings.keyring_path.read_text().split()[0]):
        assert secret not in dump
        assert secret.encode().hex() not in dump
    copy = replace(settings, database_url=postgres.create_database())
    postgres.restore(copy.database_url, dump)
    async with open_replica(copy) as replica, open_admin(copy) as admin:
        assert await replica.read("marker-thread") == [b"marker-payload"]
        assert replica.tenant.open_receipt("t", receipt) == b"sent"
        assert (await admin.keys.verify(records=True)).problems == []


@pytest.mark.parametrize("since", [[], [b"x"], [b"x", b"y"]])
async def test_a_restore_is_seen_by_a_replica_that_was_ahead(settings, one, two, postgres, since):
    await one.fill(b"a")
    dump = postgres.dump(settings.database_url)
    await one.fill(b"lost")
    assert await one.read() == [b"a", b"lost"]
    sql(settings.database_url, "DROP SCHEMA replaystate CASCADE")
    postgres.restore(settings.database_url, dump)
    await two.fill(*since)
    assert await one.read() == [b"a", *since]


@pytest.mark.parametrize(
    "mangle",
    [
        lambda url: url.replace(PASSWORD, f"{PASSWORD}-wrong"),
        lambda url: url.replace(PASSWORD, f"{PASSWORD}/x"),
        lambda url: url.replace("postgresql://", "mysql://"),
        lambda url: f"{url}?{PASSWORD}",
        lambda url: f"host=127.0.0.1 password={PASSWORD}",
    ],
)
async def test_no_error_quotes_the_database_password(postgres, tmp_path, mangle):
    settings = StoreSettings(database_url=mangle(postgres.url()), data_dir=tmp_path)
    with pytest.raises(StorageError) as caught:
        await open_and_close(settings)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + repr(settings)
