"""Deadlines, outages and PgBouncer, as a caller sees them."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import grpc
import pytest

from tests.safety.conversation import Conversation, new_answer
from tests.safety.load import Load
from tests.safety.support import refused, sized, two_replicas
from tests.support.conversations import CLAUDE
from tests.support.postgres import pgbouncer, sql
from tests.support.service import encode, wait_until

# The statements of calls. Each names one thread, which no background job does.
BLOCKED = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event_type = 'Lock'
        AND (query LIKE '%thread = $2%' OR query LIKE '%VALUES ($1, $2,%')"""
# Three background jobs of each replica may wait on that lock too, and hold a connection each.
POOLED_CONNECTIONS = 2 * 3 + 2


def check_deadlines(replica, direct_url):
    """Calls wait on a lock that is never freed in time. Their statements must end all the same."""
    conversation = Conversation(CLAUDE).run(replica, 2)
    where = {"thread_id": conversation.thread_id, "target": CLAUDE.target}
    calls = {
        "Prepare": where | {"request": conversation.request},
        "Capture": where | {"response": encode(CLAUDE.response(new_answer()))},
        "DeleteThread": {"thread_id": conversation.thread_id},
    }

    def is_seen_then_ended(method, fields, seconds):
        with ThreadPoolExecutor(1) as caller:
            call = caller.submit(replica.call, method, timeout=seconds, **fields)
            seen = wait_until(lambda: sql(direct_url, BLOCKED) or call.done()) is not True
        assert call.exception().code() == grpc.StatusCode.DEADLINE_EXCEEDED
        wait_until(lambda: not sql(direct_url, BLOCKED))
        return seen

    with asyncio.Runner() as runner:
        blocker = runner.run(asyncpg.connect(direct_url))
        try:
            runner.run(blocker.execute("BEGIN; LOCK replaystate.threads"))
            for method, fields in [*calls.items()] * sized(quick=1, soak=3):
                # On a busy machine, a short deadline may pass before the statement is seen.
                assert any(is_seen_then_ended(method, fields, each) for each in (0.4, 2, 10))
        finally:
            runner.run(blocker.close())
    assert conversation.run(replica, 1).stored_turns(replica) == 3


def test_a_callers_deadline_ends_the_statement_in_postgres(pair):
    check_deadlines(pair[0], pair[0].database_url)


def test_an_outage_fails_calls_and_readiness_but_not_liveness_and_ends_by_itself(pair, postgres):
    conversation = Conversation(CLAUDE).run(pair[0], 2)
    postgres.kill()
    try:
        for replica in pair:
            with refused("UNAVAILABLE", "DATABASE_UNAVAILABLE"):
                conversation.prepare(replica)
            wait_until(lambda replica=replica: replica.health() == "NOT_SERVING")
            assert replica.health("liveness") == "SERVING"
    finally:
        postgres.start()
    for replica in pair:
        wait_until(lambda replica=replica: replica.health() == "SERVING")
        conversation.step(replica)


@pytest.mark.toolchain
def test_the_whole_service_works_through_pgbouncer(database_url, report):
    with (
        pgbouncer(database_url, POOLED_CONNECTIONS) as url,
        two_replicas(url, "--pgbouncer") as replicas,
    ):
        one = replicas[0]

        def command(*arguments):
            return one.cli(*arguments, "--pgbouncer")

        with Load(replicas, [one.token, command("tenant", "create", "second")]) as load:
            command("migrate")
            command("keys", "promote", command("keys", "add"))
            command("keys", "rewrap")
            load.advance(sized(quick=50, soak=300))
        for replica in replicas:
            load.check_all(replica)
        check_deadlines(one, database_url)

        conversation = Conversation(CLAUDE).run(one, 1)
        assert conversation.route(one).HasField("pinned")
        conversation.recover(one, conversation.check(one).receipt)
        assert len(replicas[1].inspect(conversation.thread_id).cures) == 1
        command("tenant", "delete", "second", "--yes")
        command("keys", "verify", "--records")
        for replica in replicas:
            assert not re.search('"level": "(warning|error)"', replica.log()), replica.log()
    report(**load.counts)
