"""Calls that share a commit keep the guarantees that each has alone."""

import asyncio
import sys
from pathlib import Path

import asyncpg
import grpc

from tests.safety.load import Load
from tests.safety.support import admin, check_after_faults, sized, two_replicas
from tests.support.postgres import database_name, sql
from tests.support.service import wait_until

LAUNCHER = [sys.executable, "-P", str(Path(__file__).with_name("always_batching.py"))]
SHARED_COMMITS = """
    SELECT FROM replaystate.records GROUP BY xmin::text
    HAVING count(*) > 1 AND min(stored_at) > $1"""
BLOCKED_WRITES = (
    "SELECT FROM pg_locks WHERE relation = 'replaystate.usage'::regclass AND NOT granted"
)


def advance_until_batched(load, url):
    ((since,),) = sql(url, "SELECT now()")
    load.advance()
    wait_until(lambda: load.advance(1) or sql(url, SHARED_COMMITS, since))


async def kill_while_writes_wait(replica, url):
    """Those that Postgres has received commit afterwards, so callers retry what is stored."""
    blocker = await asyncpg.connect(url)
    try:
        await blocker.execute("BEGIN; LOCK replaystate.usage IN SHARE MODE")
        wait_until(lambda: len(sql(url, BLOCKED_WRITES)) >= 4)
        replica.kill()
    finally:
        await blocker.close()


def test_no_batched_capture_is_lost_doubled_or_miscounted(
    postgres, database_url, monkeypatch, report
):
    monkeypatch.setattr("tests.support.service.COMMAND", LAUNCHER)
    # With this setting, only the service's own care makes a commit durable.
    sql(database_url, f"ALTER DATABASE {database_name(database_url)} SET synchronous_commit = off")
    rounds = sized(quick=1, soak=20)
    with two_replicas(database_url) as replicas:
        tokens = [replicas[0].token, admin(replicas[0])("tenant", "create", "second")]
        with Load(replicas, tokens, agents=16, retried={grpc.StatusCode.UNAVAILABLE}) as load:
            for number in range(rounds):
                victim = replicas[number % 2]
                advance_until_batched(load, database_url)
                asyncio.run(kill_while_writes_wait(victim, database_url))
                victim.start()
                advance_until_batched(load, database_url)
                postgres.restart()
            advance_until_batched(load, database_url)
            wait_until(lambda: load.advance(1) or load.counts["deletes"])

        assert load.counts["retries"]
        records = check_after_faults(load, replicas, database_url)
    report(kills=2 * rounds, **load.counts, records_left=records)
