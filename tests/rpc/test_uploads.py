import asyncio
from collections import Counter

import pytest

from replaystate.rpc import uploads
from replaystate.rpc.errors import Refusal, too_busy
from replaystate.rpc.uploads import PLACES, SLOW_PLACES, Uploads


def accept(size):
    pass


def refuse(size):
    raise too_busy("bytes_in_flight", 0)


async def arrived():
    return b"message"


async def test_every_place_comes_back_however_its_read_ends(monkeypatch):
    monkeypatch.setattr(uploads, "SLOW_SECONDS", 0.01)
    tenant, never = Uploads(), asyncio.Event().wait
    for _ in range(2):
        reads = (tenant.receive(never, accept) for _ in range(SLOW_PLACES + PLACES))
        calls = list(map(asyncio.create_task, reads))
        await asyncio.wait(calls[SLOW_PLACES:])
        for call in calls:
            call.cancel()
        ends = Counter(map(type, await asyncio.gather(*calls, return_exceptions=True)))
        assert ends == {asyncio.CancelledError: SLOW_PLACES, Refusal: PLACES}
        for _ in range(PLACES):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(tenant.receive(never, accept), 0.001)
            with pytest.raises(Refusal):
                await tenant.receive(arrived, refuse)


async def test_a_read_is_slow_by_its_own_age(monkeypatch):
    monkeypatch.setattr(uploads, "SLOW_PLACES", 0)
    monkeypatch.setattr(uploads, "SLOW_SECONDS", 0.01)
    tenant, never = Uploads(), asyncio.Event().wait
    await tenant.receive(arrived, accept)
    old = asyncio.create_task(tenant.receive(never, accept))
    await asyncio.sleep(0)
    monkeypatch.setattr(uploads, "SLOW_SECONDS", 3600)
    young = asyncio.create_task(tenant.receive(never, accept))
    with pytest.raises(Refusal):
        await asyncio.wait_for(old, 30)
    assert old.cancelling() == young.cancelling() == 0
    young.cancel()


async def test_a_read_that_is_crowded_out_as_its_caller_leaves_is_cancelled(monkeypatch):
    async def read():
        try:
            await asyncio.Event().wait()
        finally:
            call.cancel()

    monkeypatch.setattr(uploads, "SLOW_PLACES", 0)
    monkeypatch.setattr(uploads, "SLOW_SECONDS", 0.01)
    call = asyncio.create_task(Uploads().receive(read, accept))
    await asyncio.wait([call], timeout=30)
    assert call.cancelled()


async def test_refused_messages_keep_their_places_for_a_while(monkeypatch):
    monkeypatch.setattr(uploads, "REFUSED_BYTES_PER_SECOND", 0.01)
    tenant = Uploads()
    for _ in range(PLACES):
        assert await tenant.receive(arrived, accept) == b"message"
        with pytest.raises(Refusal):
            await tenant.receive(arrived, refuse)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(tenant.receive(arrived, accept), 0.05)
