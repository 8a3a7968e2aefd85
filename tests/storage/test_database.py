"""Outages, deadlines, durability, poolers and query plans."""

import asyncio
import time
from dataclasses import replace

import asyncpg
import pytest

from replaystate_storage import (
    ConfigurationError,
    UnavailableError,
    database,
    open_admin,
    thread_state,
)
from replaystate_storage.sql import SQL
from tests.storage.relay import Relay
from tests.storage.support import eventually, open_replica
from tests.support.postgres import database_name, pgbouncer, sql


async def test_acknowledged_writes_survive_a_crash_and_service_resumes(settings, postgres, start):
    name = database_name(settings.database_url)
    sql(postgres.url(), f"ALTER DATABASE {name} SET synchronous_commit = off")
    replica = await start()
    await replica.fill(b"erased", thread="deleted")

    async def crash():
        postgres.kill()
        try:
            with pytest.raises(UnavailableError):
                await replica.read()
            await eventually(lambda: not replica.store.is_healthy)
        finally:
            await asyncio.to_thread(postgres.start)
        await eventually(lambda: replica.store.is_healthy)

    await replica.fill(b"a", b"b")
    await crash()
    await replica.delete("deleted")
    await crash()
    assert (await replica.read(), await replica.read("deleted")) == ([b"a", b"b"], [])


async def test_a_stricter_default_isolation_fails_no_call(settings, postgres, start):
    name = database_name(settings.database_url)
    sql(postgres.url(), f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    replicas = await start(), await start()
    payloads = [b"%d" % number for number in range(40)]
    await asyncio.gather(*(replicas[at % 2].append(each) for at, each in enumerate(payloads)))
    assert sorted(await replicas[0].read()) == sorted(payloads)


async def test_a_deadline_cancels_the_statement_in_postgres(start, database_url):
    replica = await start({"pool_size": 1})
    await replica.fill(b"a")
    blocked = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    blocker = await asyncpg.connect(database_url)
    await blocker.execute("BEGIN; SELECT FROM replaystate.threads FOR UPDATE")
    for call in (
        asyncio.wait_for(replica.append(b"late"), 0.1),
        asyncio.wait_for(replica.delete("t"), 0.1),
    ):
        with pytest.raises(TimeoutError):
            await call
        await eventually(lambda: not sql(database_url, blocked))
    await blocker.close()
    await replica.fill(b"b")
    assert await (await start()).read() == [b"a", b"b"]


async def test_a_silent_postgres_fails_calls_at_once_until_it_answers(start, monkeypatch):
    async with Relay(start.url) as relay:
        replica = await start({"database_url": relay.url})
        await replica.fill(b"a")
        with monkeypatch.context() as patch:
            patch.setattr(database, "PING_SECONDS", 0.05)
            relay.flowing.clear()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(replica.append(b"b"), 0.05)
            await eventually(lambda: not replica.store.is_healthy)
        with pytest.raises(UnavailableError):
            await replica.read()
        relay.flowing.set()
        await eventually(lambda: replica.store.is_healthy)
        await replica.append(b"b")
        assert await replica.read() == [b"a", b"b"]


async def test_a_slow_event_loop_is_not_taken_for_an_outage(database_url, monkeypatch):
    monkeypatch.setattr(database, "PING_SECONDS", 0.02)
    monkeypatch.setattr(database, "CONNECT_SECONDS", 0.02)

    async def hog():
        while True:
            time.sleep(0.02)  # noqa: ASYNC251
            await asyncio.sleep(0)

    async with database.Database(database_url) as pool:
        hogging = asyncio.create_task(hog())
        try:
            await pool.ping()
            assert len(await pool.fetch("SELECT")) == 1
        finally:
            hogging.cancel()


async def test_a_write_whose_answer_was_lost_is_not_stored_twice(start, two):
    async with Relay(start.url) as relay:
        replica = await start({"database_url": relay.url, "pool_size": 1})
        await replica.fill(b"a")
        await replica.read()
        relay.drop_replies = True
        with pytest.raises(UnavailableError):
            await replica.append(b"b")
        relay.drop_replies = False
        await replica.append(b"b")
        assert await replica.read() == await two.read() == [b"a", b"b"]


async def test_calls_cancelled_at_any_moment_leak_no_connection_or_lock(start):
    replica = await start({"pool_size": 2})
    for step in range(60):
        seconds = step / 20_000
        results = await asyncio.gather(
            asyncio.wait_for(replica.append(b"%d" % step), seconds),
            asyncio.wait_for(replica.delete("u"), seconds),
            return_exceptions=True,
        )
        assert all(r in (True, None) or isinstance(r, TimeoutError) for r in results), results
        await replica.append(b"%d" % step)
    await replica.delete("u")
    assert await (await start()).read() == [b"%d" % step for step in range(60)]


@pytest.mark.parametrize("threads", [0, 5, 60])
async def test_a_plan_made_on_a_small_table_does_not_read_a_long_thread(one, database_url, threads):
    for number in range(threads):
        await one.fill(b"a", b"b", thread=str(number))
    sql(database_url, "VACUUM ANALYZE")
    connection = await asyncpg.connect(database_url)
    await database._set_up_session(connection)
    await connection.execute("SET plan_cache_mode = force_generic_plan")
    for name, statement, parameters, index in [
        ("read", SQL["read_thread"], 6, "records_pkey"),
        ("append", thread_state._ADVANCE_UNLESS_LOCKED, 11, "records_by_identity"),
    ]:
        await connection.execute(f"PREPARE {name} AS {statement}")
        rows = await connection.fetch(f"EXPLAIN EXECUTE {name}({','.join(['NULL'] * parameters)})")
        scans = [line for (line,) in rows if " on records" in line and "Scan" in line]
        assert scans and all(f"using {index}" in line for line in scans)
        assert not [line for (line,) in rows if "Seq Scan" in line]
    await connection.close()


@pytest.mark.toolchain
async def test_everything_works_through_pgbouncer_in_transaction_mode(settings):
    with pgbouncer(settings.database_url) as url:
        pooled = replace(settings, database_url=url, pgbouncer=True)

        async def converse(thread):
            async with open_replica(pooled) as replica:
                for step in range(20):
                    assert len(await replica.read(thread)) == step
                    await replica.fill(b"%d" % step, thread=thread)
                await replica.delete(thread)
                await replica.fill(b"again", thread=thread)
                await replica.store.upkeep.purge()

        await asyncio.gather(*map(converse, "abcdef"))
        async with open_admin(pooled) as admin:
            verified = await admin.keys.verify(records=True)
        assert (verified.records, verified.problems) == (6, [])


@pytest.mark.parametrize(
    ("parameter", "error", "cause"),
    [
        ("connect_timeout=5", ConfigurationError, "connect_timeout"),
        ("sslmode=require", UnavailableError, "does not offer TLS"),
    ],
)
async def test_a_url_parameter_that_cannot_be_met_is_named(settings, parameter, error, cause):
    url = settings.database_url
    url += f"{'&' if '?' in url else '?'}{parameter}"
    with pytest.raises(error, match=cause):
        async with open_admin(replace(settings, database_url=url)):
            pass
