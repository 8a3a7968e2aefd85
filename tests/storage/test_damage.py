"""Rows that were altered, moved or removed behind the store's back."""

import pytest

from replaystate_storage import DataLossError, thread_state
from tests.support.postgres import sql

RECORDS = [b"a", b"b", b"c"]


@pytest.fixture
async def tamper(one, admin, database_url):
    """The same records lie in thread `t`, in thread `u`, and in another tenant's `t`."""
    other = await one.using(await admin.tenants.create("other"))
    await one.fill(*RECORDS)
    await one.fill(*RECORDS, thread="u")
    await other.fill(*RECORDS)
    places = {"own": one.digest(), "sibling": one.digest("u"), "foreign": other.digest()}
    conditions = {name: f"thread = '\\x{digest.hex()}'" for name, digest in places.items()}
    return lambda statement: sql(database_url, statement.format(**conditions))


def second_record(change):
    return f"UPDATE replaystate.records SET {change} WHERE {{own}} AND sequence = 2"


def copy(columns, source):
    return second_record(
        f"({columns}) = (SELECT {columns} FROM replaystate.records WHERE {source})"
    )


@pytest.mark.parametrize(
    ("statement", "needed_by"),
    [
        (second_record("blob = set_byte(blob, 13, get_byte(blob, 13) # 1)"), [b"b"]),
        (second_record("blob = ''"), [b"b"]),
        (second_record("identity = 'x'"), [b"b"]),
        (copy("blob", "{own} AND sequence = 1"), [b"b"]),
        (copy("blob", "{sibling} AND sequence = 2"), [b"b"]),
        (copy("blob", "{foreign} AND sequence = 2"), [b"b"]),
        # Here nothing says any more what the record was for.
        (copy("blob, lookup", "{own} AND sequence = 1"), RECORDS),
        (copy("blob, identity, lookup", "{foreign} AND sequence = 2"), RECORDS),
        (second_record("lookup = set_byte(lookup, 0, get_byte(lookup, 0) # 1)"), RECORDS),
        ("DELETE FROM replaystate.records WHERE {own} AND sequence = 2", RECORDS),
    ],
)
async def test_a_changed_record_is_reported_and_the_rest_opens(tamper, two, statement, needed_by):
    tamper(statement)
    first, is_for, third = await two.read()
    assert (first, third) == (b"a", b"c")
    assert [lookup for lookup in RECORDS if is_for(lookup)] == needed_by
    assert two.store.stats().damaged_records_total == 1
    await two.fill(b"d")
    assert (await two.read())[2:] == [b"c", b"d"]
    assert await two.read("u") == RECORDS


async def test_records_that_change_places_do_not_open(tamper, two):
    for old, new in [(1, 9), (2, 1), (9, 2)]:
        tamper(
            f"UPDATE replaystate.records SET sequence = {new} WHERE {{own}} AND sequence = {old}"
        )
    first, second, third = await two.read()
    assert first(b"a") and second(b"b")
    assert third == b"c"


async def test_a_record_moved_past_the_end_is_missed_and_blocks_no_delete(tamper, two):
    tamper("UPDATE replaystate.records SET sequence = 4 WHERE {own} AND sequence = 3")
    *opened, is_for = await two.read()
    assert opened == [b"a", b"b"]
    assert is_for(b"c")
    with pytest.raises(DataLossError):
        await two.append(b"d")
    await two.delete()
    await two.fill(*RECORDS, b"d")


@pytest.mark.parametrize(
    "key", ["NULL", "'x'", "(SELECT wrapped_key FROM replaystate.threads WHERE {sibling})"]
)
async def test_a_thread_with_a_damaged_key_can_only_be_deleted(tamper, two, key):
    tamper(f"UPDATE replaystate.threads SET wrapped_key = {key} WHERE {{own}}")
    with pytest.raises(DataLossError):
        await two.read()
    with pytest.raises(DataLossError):
        await two.append(b"d")
    assert await two.read("u") == RECORDS
    await two.delete()
    await two.fill(b"d")
    assert await two.read() == [b"d"]


async def test_a_repaired_record_is_read_again(tamper, two, monkeypatch):
    flip = second_record("blob = set_byte(blob, 13, get_byte(blob, 13) # 1)")
    tamper(flip)
    assert await two.read() != RECORDS
    tamper(flip)
    monkeypatch.setattr(thread_state, "_RECHECK_DAMAGE_SECONDS", 0)
    assert await two.read() == RECORDS


async def test_verify_names_each_damaged_thread_and_tenant(tamper, one, admin):
    clean = await admin.keys.verify(records=True)
    assert (clean.tenants, clean.threads, clean.records, clean.problems) == (2, 3, 9, [])
    tamper(second_record("blob = ''"))
    tamper("UPDATE replaystate.threads SET wrapped_key = 'x' WHERE {sibling}")
    tamper("UPDATE replaystate.tenants SET wrapped_secret = 'x' WHERE name = 'other'")
    assert len((await admin.keys.verify()).problems) == 2
    report = "\n".join((await admin.keys.verify(records=True)).problems)
    assert f"{one.digest().hex()}: 1 record(s)" in report
    assert f"{one.digest('u').hex()}: the thread's key" in report
    assert "tenant other" in report
