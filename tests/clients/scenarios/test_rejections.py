"""What a hook does when the provider says no."""

import pytest

from tests.clients.scripted import script_for, stream, whole
from tests.support.conversations import BEDROCK_CLAUDE, CLAUDE

pytestmark = pytest.mark.toolchain

MESSAGE = "messages.1.content.0: Invalid `signature` in `thinking` block"
REJECTION = {"type": "error", "error": {"type": "invalid_request_error", "message": MESSAGE}}
FIRST_ANSWERS = {
    "status": (CLAUDE, lambda: whole(REJECTION, 400)),
    "event": (CLAUDE, lambda: stream(CLAUDE, [REJECTION])),
    "exception": (
        BEDROCK_CLAUDE,
        lambda: stream(BEDROCK_CLAUDE, [{"validationException": {"message": MESSAGE}}]),
    ),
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


def test_a_second_rejection_reaches_the_application(chat):
    chat.step()
    second = whole(REJECTION | {"request_id": "second"}, 400)
    response = chat.open(whole(REJECTION, 400), second)
    assert (response.status, response.read()) == (400, second.body)
    assert chat.driver.kinds().count("recovered") == 2


def test_an_unrelated_rejection_is_not_retried(chat):
    chat.step()
    script = whole({"error": {"message": "max_tokens is too large"}}, 400)
    response = chat.open(script)
    assert (response.status, response.read()) == (400, script.body)
    assert chat.driver.kinds()[-1] == "recovered"
    assert not chat.driver.warnings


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
