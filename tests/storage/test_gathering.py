"""A busy tenant's calls go on in groups, and no other call waits."""

import asyncio
from types import SimpleNamespace

import pytest

from replaystate_storage import gathering
from replaystate_storage.gathering import GROUP_SIZE, WINDOW_CALLS, Gatherer, Traffic


@pytest.fixture(autouse=True)
def endless_linger(monkeypatch):
    monkeypatch.setattr(gathering, "LINGER_SECONDS", 3600)


@pytest.fixture
def busy(monkeypatch):
    monkeypatch.setattr(Traffic, "is_busy", True)
    return Gatherer()


@pytest.fixture
def clock(monkeypatch):
    def advance(seconds, worked=0):
        clock.now, clock.worked = clock.now + seconds, clock.worked + worked

    clock = SimpleNamespace(now=0, worked=0, advance=advance)
    clock.monotonic, clock.thread_time = lambda: clock.now, lambda: clock.worked
    monkeypatch.setattr(gathering, "time", clock)
    return clock


def join(gatherer, count, *, writes=False):
    return [asyncio.create_task(gatherer.join("thread", writes=writes)) for _ in range(count)]


async def done(calls):
    await asyncio.wait(calls, timeout=0.05)
    return [call.done() for call in calls]


@pytest.mark.parametrize(
    ("threads", "seconds", "worked", "is_busy"),
    [(24, 0.02, 0.018, True), (23, 0.02, 0.018, False), (24, 0.02, 0.01, False), (24, 1, 1, False)],
)
def test_a_tenant_is_busy_for_a_moment_after_many_threads_crowd_a_loaded_loop(
    clock, threads, seconds, worked, is_busy
):
    traffic, verdicts = Traffic(), []
    clock.advance(seconds, worked)
    for number in range(WINDOW_CALLS):
        clock.advance(0.00001)
        traffic.add(str(number % threads))
        verdicts.append(traffic.is_busy)
    assert verdicts == [*[False] * (WINDOW_CALLS - 1), is_busy]
    clock.advance(gathering.BUSY_SECONDS)
    assert not traffic.is_busy


@pytest.mark.parametrize(("share", "waits"), [(1, 1000), (0, 7)])
async def test_callers_that_never_fill_a_group_are_let_go_if_the_loop_idles(
    clock, monkeypatch, share, waits
):
    """A call comes each millisecond, and the loop works for `share` of each call's wait."""
    monkeypatch.setattr(gathering, "LINGER_SECONDS", 0.01)
    gatherer, groups = Gatherer(), []

    async def wait(group, *, writes):
        groups.append(group)
        clock.advance(0.001, 0.001 * share)
        group._timer.cancel()
        group._release()

    monkeypatch.setattr(gathering._Group, "join", wait)
    for number in range(WINDOW_CALLS - 1 + 1000):
        clock.advance(0.001, 0.001)
        await gatherer.join(str(number), writes=False)
    assert len(groups) == waits


async def test_a_quiet_tenants_call_does_not_wait():
    assert await done(join(Gatherer(), 1)) == [True]


async def test_a_group_goes_on_when_it_is_full(busy):
    calls = join(busy, GROUP_SIZE - 1)
    assert not any(await done(calls))
    calls += join(busy, 2)
    await calls[0]
    assert await done(calls) == [*[True] * GROUP_SIZE, False]
    calls[-1].cancel()


@pytest.mark.parametrize("writes", [False, True])
async def test_a_group_that_does_not_fill_goes_on_all_the_same(busy, monkeypatch, writes):
    monkeypatch.setattr(gathering, "LINGER_SECONDS", 0.01)
    for _ in range(2):
        assert not (await asyncio.wait(join(busy, 2, writes=writes), timeout=60))[1]


async def test_a_call_that_leaves_takes_no_other_with_it(busy):
    leaving, *others = join(busy, GROUP_SIZE - 1)
    await asyncio.sleep(0)
    leaving.cancel()
    await asyncio.gather(*others, *join(busy, 1))
    assert leaving.cancelled()


async def test_readers_go_on_before_writers(busy):
    order = []

    async def call(writes):
        await busy.join("thread", writes=writes)
        order.append(writes)

    arrivals = [number % 2 == 0 for number in range(GROUP_SIZE)]
    await asyncio.gather(*map(call, arrivals))
    assert order == sorted(arrivals)
