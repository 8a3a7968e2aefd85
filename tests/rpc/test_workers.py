import asyncio
import threading
import time
from itertools import pairwise

import pytest

from replaystate.rpc.workers import HUGE_BYTES, LARGE_BYTES, THREADS_PER_TENANT, TINY_BYTES, Workers


async def test_only_small_work_stays_on_the_loop():
    workers, loop_thread = Workers(), threading.get_ident()
    assert await workers.run("a", 1, threading.get_ident) == loop_thread
    assert await workers.run("a", LARGE_BYTES, threading.get_ident) != loop_thread
    with pytest.raises(ZeroDivisionError):
        await workers.run("a", LARGE_BYTES, lambda: 1 / 0)


async def test_a_tenant_whose_small_work_is_slow_leaves_the_loop():
    def spin():
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass

    workers, loop_thread = Workers(), threading.get_ident()
    await workers.run("slow", TINY_BYTES, spin)
    assert await workers.run("slow", TINY_BYTES, threading.get_ident) != loop_thread
    assert await workers.run("slow", 1, threading.get_ident) == loop_thread
    assert await workers.run("quick", TINY_BYTES, threading.get_ident) == loop_thread


async def test_one_tenants_backlog_leaves_a_thread_for_others():
    workers, release = Workers(), threading.Event()
    backlog = asyncio.gather(*(workers.run("busy", LARGE_BYTES, release.wait) for _ in range(20)))
    try:
        await asyncio.sleep(0)
        async with asyncio.timeout(30):
            assert await workers.run("other", LARGE_BYTES, lambda: "done") == "done"
    finally:
        release.set()
        await backlog


async def test_a_cancelled_caller_waits_for_started_work_and_starts_no_more():
    workers, release, started = Workers(), threading.Event(), []

    def work():
        started.append(True)
        release.wait()

    calls = [asyncio.create_task(workers.run("a", LARGE_BYTES, work)) for _ in range(3)]
    try:
        while len(started) < THREADS_PER_TENANT:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        for _ in range(2):
            for call in calls:
                call.cancel()
            await asyncio.sleep(0.01)
        assert [call.done() for call in calls] == [False, False, True]
    finally:
        release.set()
    await asyncio.wait(calls)
    assert all(call.cancelled() for call in calls)
    assert len(started) == THREADS_PER_TENANT


async def test_a_tenants_huge_jobs_run_one_at_a_time_and_leave_gaps():
    def work():
        started = time.monotonic()
        time.sleep(0.05)
        return started, time.monotonic()

    workers = Workers()
    spans = await asyncio.gather(*(workers.run("a", HUGE_BYTES, work) for _ in range(3)))
    assert all(start - end > 0.04 for (_, end), (start, _) in pairwise(spans))


async def test_a_huge_job_holds_up_neither_smaller_ones_nor_another_tenants():
    workers, release = Workers(), threading.Event()
    backlog = asyncio.gather(*(workers.run("busy", HUGE_BYTES, release.wait) for _ in range(2)))
    try:
        await asyncio.sleep(0)
        async with asyncio.timeout(30):
            assert await workers.run("busy", LARGE_BYTES, lambda: "done") == "done"
            assert await workers.run("other", HUGE_BYTES, lambda: "done") == "done"
    finally:
        release.set()
        await backlog
