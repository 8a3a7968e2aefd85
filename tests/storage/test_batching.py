"""A busy tenant's calls share statements, and each still gets its own result."""

import asyncio
from dataclasses import replace

import asyncpg
import pytest

from replaystate_storage import DataLossError, ThreadDeletedError, batching, gathering
from tests.storage.relay import Relay
from tests.storage.support import eventually, open_replica
from tests.support.postgres import database_name, pgbouncer, sql

THREADS = [f"t{number}" for number in range(12)]
COMMITS = "SELECT count(DISTINCT xmin::text) FROM replaystate.records WHERE sequence = 2"
BLOCKED = """SELECT FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%$7%'"""


@pytest.fixture
def busy(monkeypatch):
    """Gives each of `THREADS` a record. From then on, the tenant counts as busy."""

    async def begin(replica):
        for thread in THREADS:
            await replica.fill(b"first", thread=thread)
            await replica.read(thread)
        monkeypatch.setattr(gathering.Traffic, "is_busy", True)

    return begin


def append_to_all(replica, payload=b"second", **options):
    return [
        asyncio.create_task(replica.append(payload + t.encode(), t, **options)) for t in THREADS
    ]


async def read_all(replica):
    return await asyncio.gather(*map(replica.read, THREADS))


def stored_in(threads):
    return [[b"first", *[b"second" + t.encode()] * (t in threads)] for t in THREADS]


async def test_appends_share_a_commit_and_their_bytes_are_counted(one, two, busy, database_url):
    await busy(one)
    assert all(await asyncio.gather(*append_to_all(one)))
    assert sql(database_url, COMMITS)[0][0] == one.store.stats().sent_batches_total == 1
    assert await read_all(one) == await read_all(two) == stored_in(THREADS)
    ((counted, stored),) = sql(
        database_url,
        """SELECT (SELECT sum(stored_bytes) FROM replaystate.usage), sum(octet_length(blob))
        FROM replaystate.records""",
    )
    assert counted == stored


async def test_a_batch_is_on_disk_when_it_is_acknowledged(settings, postgres, start, busy):
    name = database_name(settings.database_url)
    sql(postgres.url(), f"ALTER DATABASE {name} SET synchronous_commit = off")
    replica = await start()
    await busy(replica)
    await asyncio.gather(*append_to_all(replica))
    postgres.kill()
    await asyncio.to_thread(postgres.start)
    assert await read_all(await start()) == stored_in(THREADS)


async def test_a_lone_statement_is_sent_all_the_same(one, busy):
    await busy(one)
    await one.fill(b"second", thread=THREADS[0])
    assert await one.read(THREADS[0]) == [b"first", b"second"]


async def test_a_batch_is_bounded_in_statements(one, busy, database_url, monkeypatch):
    await busy(one)
    monkeypatch.setattr(batching, "BATCH_SIZE", len(THREADS) // 2)
    await asyncio.gather(*append_to_all(one))
    assert sql(database_url, COMMITS)[0][0] == 2


@pytest.mark.parametrize(("share", "commits"), [(0.3, len(THREADS) // 3), (0.6, len(THREADS))])
async def test_a_batch_is_bounded_in_bytes(one, busy, database_url, share, commits):
    await busy(one)
    await asyncio.gather(*append_to_all(one, bytes(int(share * batching.BATCH_BYTES))))
    assert sql(database_url, COMMITS)[0][0] == commits


async def test_reads_see_what_another_replica_did_to_each_thread(one, two, busy):
    await busy(one)
    await two.fill(b"second" + THREADS[1].encode(), thread=THREADS[1])
    await two.delete(THREADS[-1])
    assert await read_all(one) == [*stored_in(THREADS[1:2])[:-1], []]


async def test_each_append_is_judged_by_itself(one, two, busy, database_url):
    _, _, repeated, moved_on, deleted, damaged, *_ = THREADS
    await busy(one)
    (prepared_at, *_) = await asyncio.gather(*map(one.now, THREADS))
    await two.fill(b"second" + repeated.encode(), thread=repeated)
    await two.fill(b"between", thread=moved_on)
    await two.delete(deleted)
    out_of_place = """INSERT INTO replaystate.records
        SELECT tenant_id, thread, version, stored_at, 2, 'x', lookup, blob
        FROM replaystate.records WHERE thread = $1"""
    sql(database_url, out_of_place, one.digest(damaged))
    tasks = append_to_all(one, prepared_at=prepared_at)
    results = await asyncio.gather(*tasks, return_exceptions=True)
    kinds = [result if isinstance(result, bool) else type(result) for result in results]
    assert kinds == [True, True, False, True, ThreadDeletedError, DataLossError, *[True] * 6]
    expected = stored_in(set(THREADS) - {damaged})
    expected[THREADS.index(moved_on)].insert(1, b"between")
    expected[THREADS.index(deleted)] = []
    assert await read_all(one) == expected


async def test_a_locked_thread_holds_up_no_other(one, busy, database_url):
    await busy(one)
    blocker = await asyncpg.connect(database_url)
    async with blocker.transaction():
        lock = "SELECT FROM replaystate.threads WHERE thread = $1 FOR UPDATE"
        await blocker.execute(lock, one.digest(THREADS[0]))
        locked, *others = append_to_all(one)
        assert all(await asyncio.gather(*others))
        await eventually(lambda: sql(database_url, BLOCKED))
    await blocker.close()
    assert await locked
    assert await read_all(one) == stored_in(THREADS)


@pytest.mark.parametrize("staying", [0, 1])
async def test_a_batch_is_cancelled_only_with_its_last_caller(one, busy, database_url, staying):
    await busy(one)
    blocker = await asyncpg.connect(database_url)
    async with blocker.transaction():
        await blocker.execute("LOCK replaystate.usage IN SHARE MODE")
        tasks = append_to_all(one)
        await eventually(lambda: sql(database_url, BLOCKED))
        for task in tasks[staying:]:
            task.cancel()
        await asyncio.wait(tasks[staying:])
        await eventually(lambda: len(sql(database_url, BLOCKED)) == staying)
    await blocker.close()
    assert all(await asyncio.gather(*tasks[:staying]))
    assert await read_all(one) == stored_in(THREADS[:staying])


async def test_a_caller_that_leaves_before_its_batch_is_sent_stores_nothing(start, busy):
    replica = await start({"pool_size": 1})
    await busy(replica)
    async with replica.store._database.transaction():  # The batch waits for this connection.
        leaving, *others = append_to_all(replica)
        await eventually(lambda: replica.store.stats().pool_waiting_calls)
        leaving.cancel()
        await asyncio.wait([leaving])
    assert all(await asyncio.gather(*others))
    assert await read_all(replica) == stored_in(THREADS[1:])


async def test_a_batch_whose_answer_was_lost_is_not_stored_twice(start, two, busy, database_url):
    async with Relay(start.url) as relay:
        replica = await start({"database_url": relay.url, "pool_size": 1})
        await busy(replica)
        await asyncio.gather(*append_to_all(replica))  # It prepares the statement.
        blocker = await asyncpg.connect(database_url)
        async with blocker.transaction():
            await blocker.execute("LOCK replaystate.usage IN SHARE MODE")
            tasks = append_to_all(replica, b"third")
            await eventually(lambda: sql(database_url, BLOCKED))
            relay.drop_replies = True
        await blocker.close()
        await eventually(lambda: replica.store.stats().failed_batches_total)
        relay.drop_replies = False
        await asyncio.gather(*tasks, return_exceptions=True)
        assert not any(await asyncio.gather(*append_to_all(two, b"third")))
        assert [len(records) for records in await read_all(two)] == [3] * len(THREADS)


@pytest.mark.toolchain
async def test_batches_pass_through_pgbouncer(settings, busy):
    with pgbouncer(settings.database_url) as url:
        async with open_replica(replace(settings, database_url=url, pgbouncer=True)) as replica:
            await busy(replica)
            await asyncio.gather(*append_to_all(replica))
            assert await read_all(replica) == stored_in(THREADS)
    assert sql(settings.database_url, COMMITS)[0][0] == 1
