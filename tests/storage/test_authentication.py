import asyncio
from datetime import timedelta

import pytest

from replaystate_storage import (
    DataLossError,
    InvalidTokenError,
    Limits,
    Mode,
    Permission,
    authentication,
)
from replaystate_storage.authentication import new_token, token_hash
from tests.storage.relay import Relay
from tests.support.postgres import sql


async def test_a_token_gives_its_tenant_and_permissions(one, admin):
    await admin.tenants.create("acme", mode=Mode.OBSERVE, max_calls_in_flight=3)
    token = await admin.tokens.create("acme", [Permission.INSPECT])
    grant = await one.store.authenticate(f" {token}\r\n")
    assert (grant.tenant.name, grant.tenant.mode) == ("acme", Mode.OBSERVE)
    assert grant.tenant.limits == Limits(calls_in_flight=3)
    assert grant.permissions == {Permission.INSPECT}
    assert token.startswith(f"rs_{grant.token_id}_")
    assert token not in repr(grant)


async def test_unknown_tokens_are_refused_and_push_out_no_known_one(one):
    for token in ["", "\ud800", "rs_' OR 1=1 --", *(new_token() for _ in range(50))]:
        with pytest.raises(InvalidTokenError):
            await one.store.authenticate(token)
    assert len(one.store._authenticator._known) == 1


async def test_many_calls_share_one_look_up(start, admin, monkeypatch):
    token = await admin.tokens.create("default")
    async with Relay(start.url) as relay:
        store = (await start({"database_url": relay.url})).store
        with monkeypatch.context() as patch:
            patch.setattr(authentication, "TRUST_SECONDS", 0)
            await store.authenticate(token)
        relay.sent.clear()
        await asyncio.gather(*(store.authenticate(token) for _ in range(50)))
        await store.authenticate(token)
        assert sum(token_hash(token) in data for data in relay.sent) == 1


async def test_calls_with_a_revoked_token_share_a_refusal(start, admin, monkeypatch):
    monkeypatch.setattr(authentication, "TRUST_SECONDS", 60)
    token = await admin.tokens.create("default")
    await admin.tokens.revoke(token)
    async with Relay(start.url) as relay:
        store = (await start({"database_url": relay.url})).store
        for _ in range(2):
            calls = (store.authenticate(token) for _ in range(50))
            errors = await asyncio.gather(*calls, return_exceptions=True)
            assert set(map(type, errors)) == {InvalidTokenError}
        assert 1 <= sum(token_hash(token) in data for data in relay.sent) <= 2


async def test_a_refusal_is_not_kept_past_its_time(one, admin, database_url, no_trust):
    token = await admin.tokens.create("default")
    await admin.tokens.revoke(token)
    with pytest.raises(InvalidTokenError):
        await one.store.authenticate(token)
    sql(database_url, "UPDATE replaystate.tokens SET revoked_at = NULL")  # As a restore would.
    assert (await one.store.authenticate(token)).tenant.name == "default"


async def test_a_revocation_and_a_new_mode_arrive_within_two_seconds(one, admin):
    revoked, kept = await admin.tokens.create("default"), await admin.tokens.create("default")
    await one.store.authenticate(revoked)
    await one.store.authenticate(kept)
    await admin.tokens.revoke(revoked)
    await admin.tenants.update("default", mode=Mode.OBSERVE)
    await asyncio.sleep(2)
    with pytest.raises(InvalidTokenError):
        await one.store.authenticate(revoked)
    assert (await one.store.authenticate(kept)).tenant.mode == Mode.OBSERVE


async def test_a_cached_token_is_not_trusted_past_its_expiry(one, admin):
    token = await admin.tokens.create("default", lifetime=timedelta(seconds=1))
    await one.store.authenticate(token)
    await asyncio.sleep(1)
    with pytest.raises(InvalidTokenError):
        await one.store.authenticate(token)


async def test_rotation_overlaps_and_keeps_the_rights(one, admin, no_trust):
    first = await admin.tokens.create("default", [Permission.DELETE], lifetime=timedelta(days=90))
    second = await admin.tokens.rotate(first, overlap=timedelta(hours=1))
    third = await admin.tokens.rotate(second, overlap=timedelta(0))
    for token in (first, third):
        assert (await one.store.authenticate(token)).permissions == {Permission.DELETE}
    with pytest.raises(InvalidTokenError):
        await one.store.authenticate(second)
    last = (await admin.tokens.list("default"))[-1]
    assert last.expires_at - last.created_at == timedelta(days=90)


@pytest.mark.parametrize(
    "change",
    [
        "permissions = '{replay,inspect}'",
        "tenant_id = (SELECT id FROM replaystate.tenants WHERE name = 'default')",
    ],
)
async def test_writing_to_the_database_gains_a_token_nothing(one, admin, database_url, change):
    token = await admin.tenants.create("other", [Permission.REPLAY])
    sql(database_url, f"UPDATE replaystate.tokens SET {change} WHERE hash = $1", token_hash(token))
    with pytest.raises(InvalidTokenError):
        await one.store.authenticate(token)


async def test_no_token_is_issued_for_a_renamed_tenant(admin, database_url):
    sql(database_url, "UPDATE replaystate.tenants SET name = 'intruder'")
    with pytest.raises(DataLossError):
        await admin.tokens.create("intruder")
