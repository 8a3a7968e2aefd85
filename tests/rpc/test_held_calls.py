"""Which of a busy tenant's calls wait for each other. Here a group waits until it is full."""

import sys
import time

import pytest

from replaystate.rpc.workers import LARGE_BYTES
from tests.support.conversations import CLAUDE, answer
from tests.support.postgres import sql
from tests.support.service import Service, encode, refusal, wait_until

GROUP = 3
LAUNCHER = f"""
from replaystate_storage import gathering
gathering.Traffic.is_busy, gathering.GROUP_SIZE, gathering.LINGER_SECONDS = True, {GROUP}, 3600
from replaystate.cli.main import main; main()"""
THREADS = [f"t{number}" for number in range(GROUP)]


@pytest.fixture
def server(database_url, monkeypatch):
    monkeypatch.setattr("tests.support.service.COMMAND", [sys.executable, "-c", LAUNCHER])
    with Service(database_url=database_url) as it:
        yield it


def start_prepare(server, thread_id, text="Hi.", **options):
    request = encode(CLAUDE.request(text))
    return server.start_call(
        "Prepare", thread_id=thread_id, target=CLAUDE.target, request=request, **options
    )


def start_capture(server, thread_id, number=1, **options):
    response = encode(CLAUDE.response(answer(number)))
    return server.start_call(
        "Capture", thread_id=thread_id, target=CLAUDE.target, response=response, **options
    )


def assert_held(server, calls):
    wait_until(lambda: server.metric("replaystate_calls_in_flight") == len(calls))
    time.sleep(0.1)
    assert not any(call.done() for call in calls)


def test_prepares_and_captures_go_on_together_and_share_a_commit(server):
    for call in [start_prepare(server, thread) for thread in THREADS]:
        call.result()
    for call in [start_capture(server, thread) for thread in THREADS]:
        call.result()
    held = [start_capture(server, THREADS[0], 2), start_prepare(server, THREADS[1])]
    assert_held(server, held)
    for call in (*held, start_capture(server, THREADS[2], 2)):
        call.result()
    second = "SELECT count(*), count(DISTINCT xmin::text) FROM replaystate.records WHERE sequence=2"
    assert tuple(sql(server.database_url, second)[0]) == (2, 1)


def test_calls_that_no_batch_could_take_are_not_held(server):
    assert start_prepare(server, "uncached", resume=b"token").result().resume_missed
    assert start_prepare(server, "thread").result().receipt
    assert start_prepare(server, "thread", "x" * LARGE_BYTES).result().receipt


def test_an_answer_that_is_held_cannot_bring_its_deleted_thread_back(server):
    asked_at = time.monotonic()
    time.sleep(0.5)  # The time that the Capture may take to arrive.
    server.delete_thread("deleted")
    late = start_capture(server, "deleted", age_ms=round(1000 * (time.monotonic() - asked_at)))
    assert_held(server, [late])
    time.sleep(0.5)
    for call in [start_capture(server, thread) for thread in THREADS[1:]]:
        call.result()
    assert refusal(late.result)[1] == "THREAD_DELETED"
