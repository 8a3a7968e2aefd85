import asyncio
from datetime import timedelta

import pytest

from replaystate_storage import InvalidTokenError, ThreadDeletedError, retention
from replaystate_storage.admin import tenants
from tests.support.postgres import sql

DAY = 86_400 * 10**6


@pytest.fixture
def age(database_url):
    """Make every thread so much older."""
    statement = (
        "UPDATE replaystate.threads SET used_at = used_at - $1::interval, "
        "refuse_before = refuse_before - $1::interval"
    )
    return lambda **amount: sql(database_url, statement, timedelta(**amount))


@pytest.fixture
def count(database_url):
    return lambda table: sql(database_url, f"SELECT count(*) FROM replaystate.{table}")[0][0]


async def test_threads_expire_by_their_tenants_retention(one, admin, age, count):
    brief = await one.using(await admin.tenants.create("brief", retention=timedelta(days=1)))
    forever = await one.using(await admin.tenants.create("forever", retention=None))
    for replica in (one, brief, forever):
        await replica.fill(b"a")
    age(days=29)
    await one.store.upkeep.purge()
    assert count("threads") == count("records") == 2
    age(days=2)
    await one.store.upkeep.measure()
    assert one.store.stats().purge_lag_seconds == pytest.approx(86_400, rel=0.01)
    await one.store.upkeep.purge()
    await one.store.upkeep.measure()
    assert [await each.read() for each in (one, brief, forever)] == [[], [], [b"a"]]
    stats = one.store.stats()
    assert (stats.purge_lag_seconds, stats.purged_threads_total) == (0, 2)
    assert stats.stored_bytes["default"] == 0


async def test_reading_or_writing_counts_as_use(one, age):
    for thread in ("read", "written", "idle"):
        await one.fill(b"a", thread=thread)
    age(days=20)
    await one.read("read")
    await one.fill(b"b", thread="written")
    await one.store.upkeep.note_uses()
    age(days=20)
    await one.store.upkeep.purge()
    assert [len(await one.read(thread)) for thread in ("read", "written", "idle")] == [1, 2, 0]


async def test_a_read_at_the_last_moment_is_noted_at_once(one, two, age):
    await one.fill(b"a")
    age(days=31)
    await one.read()
    await two.store.upkeep.purge()
    assert await two.read() == [b"a"]


async def test_replicas_share_a_purge_in_batches(one, two, age, count, monkeypatch):
    monkeypatch.setattr(retention, "_BATCH_RECORDS", 5)
    monkeypatch.setattr(retention, "_BATCH_TOMBSTONES", 7)
    for number in range(40):
        await one.fill(b"a", b"b", thread=str(number))
    age(days=31)
    await asyncio.gather(one.store.upkeep.purge(), two.store.upkeep.purge(), one.fill(b"live"))
    assert sum(each.store.stats().purged_threads_total for each in (one, two)) == 40
    assert count("threads") == count("records") == 1
    await one.store.upkeep.measure()
    assert one.store.stats().stored_bytes == {"default": len(b"live") + 29}


async def test_a_receipt_from_before_a_delete_is_refused_after_the_tombstone_is_gone(
    one, age, count
):
    prepared_at = await one.now()
    await one.delete()
    age(days=6)
    await one.store.upkeep.purge()
    assert count("threads") == 1
    age(days=2)
    await one.store.upkeep.purge()
    assert count("threads") == 0
    for payload in (b"with no thread", b"with a new thread"):
        with pytest.raises(ThreadDeletedError):
            await one.append(b"late", prepared_at=prepared_at - 8 * DAY)
        await one.fill(payload)


async def test_an_old_receipt_is_good_on_a_thread_that_was_there_all_along(one, age):
    await one.fill(b"a")
    age(days=20)
    assert await one.append(b"b", prepared_at=await one.now() - 19 * DAY)


async def test_expiry_does_not_cut_a_tombstone_short(one, admin, age):
    brief = await one.using(await admin.tenants.create("brief", retention=timedelta(days=1)))
    prepared_at = await brief.now()
    await brief.delete()
    await brief.fill(b"remade")
    age(days=2)
    await one.store.upkeep.purge()
    assert await brief.read() == []
    with pytest.raises(ThreadDeletedError):
        await brief.append(b"late", prepared_at=prepared_at - 2 * DAY)


async def test_deleting_a_tenant_removes_all_of_it_and_frees_its_name(one, admin, count):
    doomed = await one.using(await admin.tenants.create("doomed"))
    await doomed.fill(b"a", b"b")
    await doomed.delete("tombstone")
    await one.fill(b"kept")
    await admin.tenants.delete("doomed")
    with pytest.raises(InvalidTokenError):
        await doomed.append(b"from a replica that has not heard yet")
    assert [count(table) for table in ("tenants", "tokens", "threads", "records", "usage")] == [
        1
    ] * 5
    assert await (await one.using(await admin.tenants.create("doomed"))).read() == []


async def test_replicas_finish_an_interrupted_tenant_delete(
    one, admin, count, database_url, monkeypatch
):
    async def interrupted(*_):
        raise ConnectionError

    await one.fill(b"a")
    monkeypatch.setattr(tenants, "purge_tenant", interrupted)
    with pytest.raises(ConnectionError):
        await admin.tenants.delete("default")
    assert (count("tenants"), count("records")) == (0, 1)
    sql(database_url, "UPDATE replaystate.deleted_tenants SET deleted_at = now() - interval '2h'")
    await one.store.upkeep.purge()
    assert not any(map(count, ("threads", "records", "usage", "deleted_tenants")))
