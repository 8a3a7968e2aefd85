"""A step in a database that holds a million turns, against one in an empty database."""

from bench.report import LEGEND, Table, at_most
from bench.sides import PLAIN, Ours, Rpcs, SyncCalls
from bench.workload import require
from tests.support.postgres import sql

STORED_TURNS = 1_000_000
TURNS_PER_THREAD = 50
LENGTHS = (10, 200)
GOAL = 1.3

# One real thread's rows, under many new thread digests of the same tenant.
_COPY = """
WITH copies AS (
    INSERT INTO replaystate.threads (
        tenant_id, thread, version, wrapped_key, record_count, stored_bytes, used_at, refuse_before
    )
    SELECT tenant_id, uuid_send(gen_random_uuid()), version, wrapped_key, record_count,
        stored_bytes, used_at, refuse_before
    FROM replaystate.threads, generate_series(2, $1)
    RETURNING thread
), original AS MATERIALIZED (TABLE replaystate.records)
INSERT INTO replaystate.records (
    tenant_id, thread, version, stored_at, sequence, identity, lookup, blob
)
SELECT tenant_id, copies.thread, version, stored_at, sequence, identity, lookup, blob
FROM copies, original
"""


async def run(rig):
    threads = rig.scale(STORED_TURNS // TURNS_PER_THREAD)
    with rig.new_service() as empty, rig.new_service() as full:
        url = full.database_url
        Rpcs(full).fill(PLAIN, TURNS_PER_THREAD)
        sql(url, _COPY, threads)
        sql(url, "VACUUM ANALYZE")
        sql(url, "CHECKPOINT")
        ((stored,),) = sql(url, "SELECT count(*) FROM replaystate.records")
        require(stored == threads * TURNS_PER_THREAD, "the database was not filled")
        ((size,),) = sql(url, "SELECT pg_database_size(current_database())")
        name = f"{stored:,} turns, {size / 1e9:.1f} GB"
        sides = {"Empty": Ours(empty, SyncCalls), name: Ours(full, SyncCalls)}
        results = [await rig.alternate(sides, turns, 20) for turns in LENGTHS]
    rows = [[side, *(each[side] for each in results)] for side in sides]
    ratios = [each[name].median / each["Empty"].median for each in results]
    rows.append(["Ratio", *(at_most(each, GOAL) for each in ratios)])
    yield Table(f"A full database, through Client, {LEGEND}", ["Turns", *LENGTHS], rows)
