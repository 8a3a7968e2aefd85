"""What a hook does when the provider says no."""

import json

import pytest

from tests.clients.scripted import Script, script_for, stream, whole
from tests.support.conversations import BEDROCK_CLAUDE, CLAUDE, answer

pytestmark = pytest.mark.toolchain

MESSAGE = "messages.1.content.0: Invalid `signature` in `thinking` block"
REJECTION = {"type": "error", "error": {"type": "invalid_request_error", "message": MESSAGE}}
TOO_LONG = {"type": "error", "error": {"message": "prompt is too long"}}
FIRST_ANSWERS = {
    "status": (CLAUDE, lambda: whole(REJECTION, 400)),
    "event": (CLAUDE, lambda: stream(CLAUDE, [REJECTION])),
    "exception": (
        BEDROCK_CLAUDE,
        lambda: stream(BEDROCK_CLAUDE, [{"validationException": {"message": MESSAGE}}]),
    ),
}
INCURABLE = {
    "unrelated": [whole(TOO_LONG, 400)],
    "too large": [Script([b"<h1>Request Entity Too Large</h1>"], "text/html", 413)],
    "error event": [stream(CLAUDE, [TOO_LONG])],
    "rejected again": [whole(REJECTION, 400), whole(REJECTION | {"request_id": "second"}, 400)],
}
FAILURES = {
    "rejected": whole({"error": "also no"}, 400),
    "overloaded": whole({}, 529),
    "error event": stream(CLAUDE, [REJECTION]),
    "broken": Script([], breaks=True),
}


@pytest.mark.parametrize("form", FIRST_ANSWERS)
@pytest.mark.parametrize("fixture", ["chat", "strict_chat"])
def test_a_rejection_is_cured_unseen(request, language, fixture, form):
    chat = request.getfixturevalue(fixture)
    chat.provider, rejection = FIRST_ANSWERS[form]
    first, second = chat.next_answer(), chat.next_answer()
    chat.open(script_for(chat.provider, first, streamed=False)).read()
    chat.keep(first)
    response = chat.open(rejection(), script_for(chat.provider, second, True), streamed=True)
    assert response.status == 200
    assert b"signature` in" not in response.read()
    assert [first.blob.encode() in each.body for each in chat.received] == [True, False]
    assert chat.driver.kinds()[2:] == ["prepared", "recovered", "prepared", "captured"]
    chat.keep(second)
    chat.open(whole({}, 500)).read()
    assert chat.restored() == [2]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("form", INCURABLE)
def test_the_original_request_follows_a_rejection_that_stands(chat, form, streamed):
    chat.step()
    rejections, given = INCURABLE[form], chat.next_answer()
    script = script_for(CLAUDE, given, streamed)
    response = chat.open(*rejections, script)
    assert (response.status, response.read()) == (200, script.body)
    assert chat.received[-1].body == chat.request
    tries = ["prepared", "recovered"] * len(rejections)
    assert chat.driver.kinds()[2:] == [*tries, "bypassed", "captured"]
    assert chat.driver.causes("bypassed") == ["error"]
    chat.keep(given)
    assert given.number in chat.step()


def test_the_original_request_follows_a_recover_that_fails(interposed_chat, interposer):
    chat = interposed_chat
    chat.step()
    interposer.fail("Recover")
    script = script_for(CLAUDE, chat.next_answer(), streamed=False)
    assert chat.open(whole(REJECTION, 400), script).read() == script.body
    assert chat.received[-1].body == chat.request


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("form", ["unrelated", "error event", "rejected again"])
def test_if_the_original_fails_too_the_application_gets_the_rejection(chat, form, failure):
    chat.step()
    rejections = INCURABLE[form]
    response = chat.open(*rejections, FAILURES[failure])
    assert (response.status, response.read()) == (rejections[-1].status, rejections[-1].body)
    assert chat.received[-1].body == chat.request
    assert chat.driver.kinds()[2:] == ["prepared", "recovered"] * len(rejections)


def test_a_request_that_prepare_did_not_change_is_sent_once(chat):
    script = whole(TOO_LONG, 400)
    response = chat.open(script, script)
    assert (response.status, response.read()) == (400, script.body)
    assert len(chat.received) == 1
    assert chat.driver.kinds() == ["prepared", "recovered"]
    assert not chat.driver.warnings


@pytest.mark.parametrize("status", [400, 422, 429, 500])
@pytest.mark.parametrize("spelling", [json.dumps, repr])
def test_strict_redacts_an_error_that_echoes_the_request(strict_chat, status, spelling):
    strict_chat.open(script_for(CLAUDE, answer(1), streamed=False)).read()
    strict_chat.keep(answer(1))
    echo = spelling({"detail": "Ungültig", "input": CLAUDE.request("Hello.", answer(1))})
    script = Script([echo.encode()], status=status)
    response = strict_chat.open(script, script)
    body = response.read().decode()
    read = json.loads if spelling is json.dumps else str
    assert read(body) == read(echo.replace(answer(1).blob, "[redacted]"))
    assert (response.status, len(strict_chat.received)) == (status, 1)


def test_a_retry_after_an_error_event_may_end_in_another_status(chat):
    chat.step()
    response = chat.open(stream(CLAUDE, [REJECTION]), whole({"error": "slow down"}, 429))
    assert (response.status, response.read()) == (429, b'{"error": "slow down"}')


@pytest.mark.parametrize("status", [401, 403, 429, 500, 529])
def test_trouble_with_keys_or_load_is_no_rejection(chat, status):
    chat.step()
    script = whole(REJECTION, status)
    response = chat.open(script)
    assert (response.status, response.read()) == (status, script.body)
    assert chat.driver.kinds() == ["prepared", "captured", "prepared"]


def test_after_a_late_error_event_the_cure_serves_the_next_request(chat):
    chat.step()
    script = stream(CLAUDE, [CLAUDE.events(chat.next_answer())[0], REJECTION]).gated()
    response = chat.open(script)
    assert response.take(len(script.chunks[0])) == script.chunks[0]
    script.gate.release(2)
    assert response.read() == script.chunks[1]
    assert (len(chat.received), chat.restored()) == (1, [1])
    assert chat.step() == []
