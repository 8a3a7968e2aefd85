import asyncio
import random
import weakref
from contextlib import suppress

import pytest

from replaystate_storage import (
    MAX_RECORDS,
    InvalidReceiptError,
    LimitError,
    ThreadDeletedError,
    thread_state,
    threads,
)
from tests.storage.relay import Relay
from tests.storage.support import ListView
from tests.support.postgres import sql


async def test_an_unknown_thread_is_empty_cached_and_not_stored(one, database_url):
    view = await one.view()
    assert view.records == []
    assert await one.view() is view
    assert sql(database_url, "TABLE replaystate.threads") == []
    await one.fill(b"a")
    assert await one.view() is view
    assert view.records == [b"a"]


async def test_each_replica_sees_each_record_once_and_in_order(one, two):
    views = await one.view(), await two.view()
    before = await one.now()
    await one.fill(b"a", b"")
    await two.fill(b"\0\xff")
    await one.fill(b"d")
    assert (await one.view(), await two.view()) == views
    assert views[0].records == views[1].records == [b"a", b"", b"\0\xff", b"d"]
    times = views[0].times
    assert times == views[1].times == sorted(times)
    assert before < times[0] < times[-1] < await two.now()


async def test_a_second_record_with_one_identity_stores_nothing(one, two):
    assert await one.append(b"first", identity=b"same")
    assert not await one.append(b"second", identity=b"same")
    assert not await two.append(b"third", identity=b"same")
    assert await two.append(b"elsewhere", "other", identity=b"same")
    assert await one.read() == [b"first"]


async def test_racing_appends_store_each_identity_once(one, two):
    payloads = [b"%d" % number for number in range(40)]
    stored = await asyncio.gather(
        *map(one.append, payloads), *map(two.append, reversed(payloads)), one.read(), two.read()
    )
    assert stored.count(True) == len(payloads)
    assert await one.read() == await two.read()
    assert sorted(await one.read()) == sorted(payloads)


async def test_replicas_agree_with_a_model_through_random_operations(start, monkeypatch):
    monkeypatch.setattr(thread_state, "_PAGE_RECORDS", 3)
    replicas = [await start(), await start(), await start(cache_bytes=6_000)]
    model = {"a": [], "b": [], "c": []}
    rng = random.Random(1)
    for _ in range(500):
        replica, thread, roll = rng.choice(replicas), rng.choice("abc"), rng.random()
        if roll < 0.6:
            payload = b"%d" % rng.randrange(25)
            is_new = payload not in model[thread]
            assert await replica.append(payload, thread) == is_new
            model[thread] += [payload] * is_new
        elif roll < 0.95:
            assert await replica.read(thread) == model[thread]
        else:
            await replica.delete(thread)
            model[thread] = []


async def test_a_warm_step_is_one_round_trip_to_open_and_one_to_append(start):
    async with Relay(start.url) as relay:
        replica = await start({"database_url": relay.url})
        await replica.fill(b"warm")
        await replica.read()
        relay.sent.clear()
        await replica.read()
        await replica.fill(b"next")
        await replica.read()
        # The background ping is a simple query, and the other jobs do not name the thread.
        statements = [data for data in relay.sent if replica.digest() in data]
        others = [data for data in relay.sent if data not in statements]
        assert len(statements) == 3
        assert not [data for data in others if data.startswith(b"Q") and b"SELECT\0" not in data]


async def test_a_stale_key_is_not_used_after_a_thread_is_remade(one, two, start):
    await one.fill(b"old")
    old_view = await one.view()
    await two.delete()
    await two.fill(b"new")
    await one.fill(b"newer")
    assert await one.view() is not old_view
    assert await one.read() == await (await start()).read() == [b"new", b"newer"]


async def test_deleting_an_empty_thread_discards_its_view_everywhere(one, two):
    view = await one.view()
    await two.delete()
    assert await one.view() is not view


async def test_a_delete_removes_the_records_and_the_key(one, admin, database_url):
    await one.fill(b"a", b"b")
    await one.fill(b"kept", thread="other")
    await one.delete()
    assert len(sql(database_url, "TABLE replaystate.records")) == 1
    key = sql(
        database_url, "SELECT wrapped_key FROM replaystate.threads WHERE thread = $1", one.digest()
    )
    assert key[0][0] is None
    (entry,) = await admin.audit.read(limit=1)
    assert (entry.action, entry.actor, entry.tenant) == ("thread.delete", "test", "default")
    assert entry.detail == f"thread={one.digest().hex()}"


@pytest.mark.parametrize("records", [[], [b"a"]])
async def test_a_delete_refuses_earlier_receipts_even_once_remade(one, two, records):
    await one.fill(*records)
    early = await one.now()
    await two.delete()
    with pytest.raises(ThreadDeletedError):
        await one.append(b"late", prepared_at=early)
    assert await one.append(b"fresh", prepared_at=await one.now())
    with pytest.raises(ThreadDeletedError):
        await one.append(b"late", prepared_at=early)
    assert await two.read() == [b"fresh"]


async def test_a_thread_stays_in_one_tenant(one, admin):
    other = await one.using(await admin.tenants.create("other"))
    await one.fill(b"mine")
    assert await other.read() == []
    await other.fill(b"mine", b"theirs")
    await other.delete()
    assert await one.read() == [b"mine"]
    receipt = one.tenant.seal_receipt("t", b"sent")
    assert one.tenant.open_receipt("t", receipt) == b"sent"
    for tenant, thread, given in [
        (other.tenant, "t", receipt),
        (one.tenant, "u", receipt),
        (one.tenant, "t", receipt[:-1]),
        (one.tenant, "t", b""),
    ]:
        with pytest.raises(InvalidReceiptError):
            tenant.open_receipt(thread, given)


async def test_one_task_at_a_time_has_a_thread_even_if_it_is_not_cached(start):
    replica = await start(cache_bytes=0)
    async with replica.open() as thread:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(replica.append(b"waits"), 0.05)
        await replica.fill(b"free", thread="other")
        assert thread.view.records == []
    await replica.fill(b"after")
    assert await replica.read() == [b"after"]


async def test_a_view_survives_an_error_but_not_a_cancellation(one):
    view = await one.view()
    with suppress(ValueError):
        async with one.open():
            raise ValueError
    assert await one.view() is view
    with suppress(TimeoutError):
        async with one.open(), asyncio.timeout(0):
            await asyncio.sleep(1)
    assert await one.view() is not view


async def test_a_view_that_raises_is_not_kept_half_filled(one, start):
    faults = [ValueError()]

    class Fragile(ListView):
        def add(self, payload, stored_at):
            super().add(payload, stored_at)
            if faults:
                raise faults.pop()

    await one.fill(b"a", b"b")
    replica = await start(new_view=Fragile)
    with pytest.raises(ValueError):
        await replica.read()
    assert await replica.read() == [b"a", b"b"]


async def test_the_cache_is_bounded_by_what_views_weigh_after_use(start):
    replica = await start(cache_bytes=100_000)
    first = await replica.view("first")
    for number in range(10):
        async with replica.open(str(number)) as thread:
            thread.view.size = 30_000
        assert replica.store.stats().cache_bytes <= 100_000
    assert replica.store.stats().cache_bytes > 90_000
    assert await replica.view("first") is not first
    async with replica.open("9") as thread:
        thread.view.size = 200_000
    del thread
    assert (await replica.view("9")).size == 0


async def test_an_idle_thread_leaves_the_cache_without_another_call(start, monkeypatch):
    monkeypatch.setattr(threads, "_CACHE_IDLE_SECONDS", 0.05)
    replica = await start()
    view = weakref.ref(await replica.view())
    await asyncio.sleep(0.05)
    await replica.store.upkeep.note_uses()
    assert view() is None


async def test_a_long_load_comes_in_bounded_pages_and_resumes_if_cancelled(one, start):
    payloads = [bytes([number]) * (1 << 20) for number in range(7)]
    await one.fill(*payloads)
    views = []

    class Interrupting(ListView):
        def add(self, payload, stored_at):
            if not self.records:
                views.append(self)
                asyncio.current_task().cancel()
            super().add(payload, stored_at)

    replica = await start(new_view=Interrupting)
    await asyncio.wait([asyncio.create_task(replica.read())])
    assert len(views[0].records) == 2
    assert await replica.read() == payloads
    assert len(views) == 1


async def test_a_full_thread_refuses_new_records_only(one, database_url):
    await one.fill(b"a")
    sql(
        database_url,
        "UPDATE replaystate.threads SET record_count = $1, version = 0",
        MAX_RECORDS - 1,
    )
    await one.fill(b"last")
    with pytest.raises(LimitError, match="100,000") as caught:
        await one.append(b"too many")
    assert caught.value.limit == "thread_turns"
    assert not await one.append(b"last")
    await one.delete()
    await one.fill(b"room again")


async def test_stored_bytes_are_counted_and_limited(one, admin, no_trust, database_url):
    token = await admin.tenants.create("small", max_stored_bytes=2_500)
    small = await one.using(token)
    await small.fill(b"a" * 1_000)
    await small.fill(b"b" * 1_000, thread="other")
    small = await one.using(token)
    with pytest.raises(LimitError) as caught:
        await small.append(b"c" * 1_000)
    assert caught.value.limit == "stored_bytes"
    await small.delete("other")
    await small.fill(b"c" * 1_000)
    await one.store.upkeep.measure()
    ((size,),) = sql(database_url, "SELECT sum(octet_length(blob)) FROM replaystate.records")
    assert one.store.stats().stored_bytes == {"default": 0, "small": size}
