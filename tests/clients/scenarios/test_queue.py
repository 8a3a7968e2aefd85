"""Captures that come late."""

import time
from itertools import pairwise

import pytest
from grpc import StatusCode

from tests.clients.scripted import Conversation, script_for
from tests.support.conversations import CLAUDE, answer
from tests.support.service import free_addresses, wait_until

pytestmark = pytest.mark.toolchain

# A signed request is a bypass, so its answer has no receipt.
SIGNED = {"authorization": "AWS4-HMAC-SHA256 Signature=0"}
# An age leaves out the Capture's own way to the service, so a delete needs this much of a lead.
TRANSIT = 0.5


def threads(driver, kind):
    return [event["thread"] for event in driver.events if event["kind"] == kind]


def test_a_full_queue_loses_its_oldest_answer_or_one_too_large(launch, scripted, thread_id):
    driver = launch(REPLAYSTATE_ADDRESS=free_addresses(1)[0]).start(cooldown_ms=60_000)
    for name, mib in {"a": 22, "b": 22, "c": 22, "too large": 65}.items():
        chat = Conversation(driver, scripted, name)
        chat.open(script_for(CLAUDE, answer(1, "x" * (mib << 20)), streamed=False)).close()
    assert threads(driver, "capture_lost") == ["a", "too large"]
    assert driver.causes("capture_lost") == ["queue_full"] * 2


@pytest.mark.parametrize("headers", [{}, SIGNED], ids=["prepared", "bypassed"])
def test_an_answer_under_way_does_not_bring_a_deleted_thread_back(chat, service, headers):
    script = script_for(CLAUDE, chat.next_answer(), streamed=True).gated()
    response = chat.open(script, headers=headers)
    time.sleep(TRANSIT)
    service.delete_thread(chat.thread_id)
    script.gate.release(len(script.chunks))
    assert response.read() == script.body
    assert not service.inspect(chat.thread_id).turns
    assert "capture_lost" not in chat.driver.kinds()
    chat.step(headers=headers)
    assert len(service.inspect(chat.thread_id).turns) == 1


def test_a_queued_answer_does_not_bring_a_deleted_thread_back(interposed_chat, interposer, service):
    chat, tries = interposed_chat, interposer.fail("Capture")
    chat.step(headers=SIGNED)
    assert len(tries) > 1
    assert all(0 < first.age_ms < then.age_ms for first, then in pairwise(tries))
    time.sleep(TRANSIT)
    service.delete_thread(chat.thread_id)
    interposer.fail(None)
    wait_until(lambda: "Capture" in interposer.answered)
    chat.driver.ask("stop")
    assert not service.inspect(chat.thread_id).turns
    assert chat.driver.kinds() == ["bypassed"]


def test_closing_delivers_the_queue(interposed_chat, interposer):
    interposer.fail("Capture")
    interposed_chat.step()
    interposer.fail(None)
    interposed_chat.driver.ask("stop")
    assert interposed_chat.driver.kinds() == ["prepared", "captured"]


def test_a_slow_capture_gets_more_time_in_the_queue(launch, interposer, scripted, thread_id):
    chat = Conversation(launch(interposer).start(timeout_ms=500), scripted, thread_id)
    interposer.interfere = lambda method, _: time.sleep(0.7 if method == "Capture" else 0)
    chat.step()
    assert "captured" not in chat.driver.kinds()
    wait_until(lambda: "captured" in chat.driver.kinds(), 10)


def test_an_answer_that_is_always_late_holds_up_no_other(interposed_chat, interposer, scripted):
    driver, late = interposed_chat.driver, interposed_chat.thread_id
    interposer.fail("Capture", StatusCode.DEADLINE_EXCEEDED)
    interposed_chat.step()
    Conversation(driver, scripted, f"{late}-other").step()
    interposer.interfere = lambda _, call: call.thread_id == late and StatusCode.DEADLINE_EXCEEDED
    assert wait_until(lambda: threads(driver, "captured"), 10) == [f"{late}-other"]
