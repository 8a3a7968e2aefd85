"""Root key rotation."""

import asyncio
import itertools
import shutil

import pytest

from replaystate_storage import DataLossError, FileKeyring, RefusedError
from tests.support.postgres import sql


async def test_every_stage_of_a_rotation_reads_what_every_earlier_stage_wrote(
    settings, admin, start, one, no_trust
):
    keyring = FileKeyring(settings.keyring_path)
    (old,) = [key.id for key in await admin.keys.list()]
    written, acknowledged = [], []

    async def load():
        for number in itertools.count():
            replica = await one.using(settings.token_path.read_text())
            await replica.fill(b"%d" % number, thread="load")
            acknowledged.append(b"%d" % number)
            await asyncio.sleep(0.005)

    async def check(stage):
        token = await admin.tenants.create(stage)
        writer = await one.using(token)
        await writer.fill(stage.encode())
        written.append((token, stage.encode(), writer.tenant.seal_receipt("t", b"sent")))
        for replica in (one, await start()):
            for token, payload, receipt in written:
                reader = await replica.using(token)
                assert await reader.read() == [payload]
                assert reader.tenant.open_receipt("t", receipt) == b"sent"
        stores.append(replica.store)

    stores = [one.store]
    loading = asyncio.create_task(load())
    await check("before")
    new = keyring.add()
    await check("added")
    await asyncio.gather(*(store.upkeep.reload_keyring() for store in stores))
    await admin.keys.promote(new)
    await check("promoted")
    assert [(key.is_primary, key.tenants) for key in await admin.keys.list()] == [(0, 3), (1, 1)]
    query = "SELECT blob FROM replaystate.records WHERE thread <> $1 ORDER BY 1"
    blobs = sql(settings.database_url, query, one.digest("load"))
    progress = []
    assert await admin.keys.rewrap(lambda *step: progress.append(step)) == 3
    assert progress == [(1, 3), (2, 3), (3, 3)]
    assert sql(settings.database_url, query, one.digest("load")) == blobs
    await check("rewrapped")
    await admin.keys.retire(old)
    aside = FileKeyring(keyring.set_aside(old))
    await check("retired")

    assert not loading.done()
    loading.cancel()
    assert (await (await start()).read("load"))[: len(acknowledged)] == acknowledged != []
    assert [key.id for key in await admin.keys.list()] == [new]
    assert (await admin.keys.verify(records=True)).problems == []
    await aside.reload()
    assert aside.key_ids == [old]


async def test_a_key_in_use_cannot_be_retired(settings, admin):
    (old,) = [key.id for key in await admin.keys.list()]
    new = FileKeyring(settings.keyring_path).add()
    with pytest.raises(RefusedError, match="primary"):
        await admin.keys.retire(old)
    await admin.keys.promote(new)
    with pytest.raises(RefusedError, match="in use by 1 tenant"):
        await admin.keys.retire(old)
    for change in (admin.keys.retire, admin.keys.promote):
        with pytest.raises(RefusedError, match="no key"):
            await change("0" * 16)


async def test_promotion_waits_for_every_replicas_keyring(settings, admin, start, tmp_path):
    mounted = shutil.copy(settings.keyring_path, tmp_path / "mounted")
    await start({"keyring_file": mounted})
    new = FileKeyring(settings.keyring_path).add()
    with pytest.raises(RefusedError, match="has not reached"):
        await admin.keys.promote(new, wait_seconds=0)
    shutil.copy(settings.keyring_path, mounted)
    await admin.keys.promote(new)
    assert [key.id for key in await admin.keys.list() if key.is_primary] == [new]


async def test_one_damaged_tenant_does_not_hold_up_a_rewrap(settings, admin):
    await admin.tenants.create("a")
    sql(
        settings.database_url, "UPDATE replaystate.tenants SET wrapped_secret = '' WHERE name = 'a'"
    )
    await admin.keys.promote(FileKeyring(settings.keyring_path).add())
    with pytest.raises(DataLossError, match="fail to open: a"):
        await admin.keys.rewrap()
    await admin.tenants.delete("a")
    assert [key.tenants for key in await admin.keys.list()] == [0, 1]
