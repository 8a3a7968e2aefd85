"""Time is made to pass by moving the stored times back."""

import asyncio
import json
from datetime import timedelta

from replaystate.replay import Thread
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage import StoreSettings, open_store
from tests.safety.conversation import Conversation
from tests.safety.support import IS_SOAK, newest_thread
from tests.support.conversations import GEMINI, SENTINEL
from tests.support.postgres import sql
from tests.support.service import wait_until


async def purge_now(replica):
    settings = StoreSettings(data_dir=replica.data_dir, database_url=replica.database_url)
    async with open_store(settings, Thread) as store:
        await store.upkeep.purge()


def test_an_idle_thread_expires_and_one_that_is_only_read_does_not(pair, new_tenant):
    one, url = pair[0], pair[0].database_url
    (tenant, token), (keeper, keeper_token) = new_tenant(), new_tenant("--retention-days", "none")
    idle, idle_row = (
        Conversation(GEMINI, token, resumes=True).run(one, 2),
        newest_thread(one, tenant),
    )
    read, read_row = Conversation(GEMINI, token).run(one, 2), newest_thread(one, tenant)
    kept, kept_row = Conversation(GEMINI, keeper_token).run(one, 2), newest_thread(one, keeper)
    for replica in pair:
        idle.check(replica)

    def let_pass(days):
        older = "UPDATE replaystate.threads SET used_at = used_at - $2::interval WHERE thread = $1"
        for _, thread in (idle_row, read_row, kept_row):
            sql(url, older, thread, timedelta(days))

    def has(row, condition):
        return sql(
            url, f"SELECT FROM replaystate.threads WHERE thread = $1 AND {condition}", row[1]
        )

    let_pass(20)
    read.check(pair[1])
    wait_until(lambda: has(read_row, "used_at > now() - interval '1 day'"))
    let_pass(11)
    if not IS_SOAK:  # Replicas purge by themselves once a minute.
        asyncio.run(purge_now(one))
    wait_until(lambda: not has(idle_row, "wrapped_key IS NOT NULL"), timeout=180)

    assert not sql(url, "SELECT FROM replaystate.records WHERE thread = $1", idle_row[1])
    for replica in pair:
        prepared = idle.check_forgotten(replica)
        assert [repair.kind for repair in prepared.repairs] == [pb.REPAIR_KIND_SENTINEL] * 2
        turns = json.loads(prepared.request)["contents"][1::2]
        assert [turn["parts"][0]["thoughtSignature"] for turn in turns] == [SENTINEL] * 2
        read.check(replica)
        kept.check(replica)
