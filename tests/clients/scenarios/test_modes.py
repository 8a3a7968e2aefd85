import pytest

from tests.clients.driver import DriverError
from tests.clients.scenarios.test_rejections import REJECTION
from tests.clients.scripted import Conversation, script_for, stream, whole
from tests.support.conversations import CLAUDE, EACH_WIRE, answer

pytestmark = pytest.mark.toolchain


@pytest.fixture(scope="module")
def observing_tenant(service, language):
    return service.cli("tenant", "create", f"observing-{language}", "--mode", "observe")


def test_enforce_keeps_state_that_was_never_captured(chat):
    chat.history += [answer(7), "Go on."]
    chat.step()
    assert answer(7).blob.encode() in chat.received[0].body


def test_strict_strips_state_that_was_never_captured(strict_chat):
    strict_chat.history += [answer(7), "Go on."]
    strict_chat.open(script_for(CLAUDE, answer(8), streamed=False)).read()
    assert answer(7).blob.encode() not in strict_chat.received[0].body


@pytest.mark.parametrize("set_by", ["hook", "tenant"])
def test_observe_changes_nothing_and_still_captures(launch, chat, observing_tenant, set_by):
    env = {"REPLAYSTATE_TOKEN": observing_tenant} if set_by == "tenant" else {}
    chat.driver = launch(**env).start("observe" if set_by == "hook" else "enforce")
    assert [chat.step(), chat.step(streamed=True)] == [[], []]
    assert chat.received[0].body == chat.request
    assert chat.open(whole(REJECTION, 400)).read() == whole(REJECTION).body
    assert chat.driver.kinds() == ["prepared", "captured"] * 2 + ["prepared"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("provider", EACH_WIRE, ids=str)
def test_strict_keeps_state_from_the_application(strict_chat, chat, service, provider, streamed):
    strict_chat.provider = chat.provider = provider
    given, script = answer(1), script_for(provider, answer(1), streamed)
    script.chunks = [strict_chat.open(script, streamed=streamed).read()]
    assert given.blob[8:24].encode() not in script.body
    assert b"thought 1" not in script.body
    strict_chat.keep(given)
    strict_chat.open(whole({}, 500)).read()
    assert strict_chat.restored() == [1]

    # What the application got is itself a whole answer on that wire.
    chat.thread_id += "-again"
    chat.open(script, streamed=streamed).read()
    [turn] = service.inspect(chat.thread_id).turns
    assert (turn.opaque_bytes, turn.reasoning_length) == (0, 0)


def test_strict_gives_only_the_error_of_a_failed_stream(strict_chat):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    body = strict_chat.open(stream(CLAUDE, [*CLAUDE.events(answer(1))[:-2], overloaded])).read()
    assert body.startswith(b"event: error\ndata: ")
    assert body.count(b"data: ") == 1
    assert b"Overloaded" in body


def test_strict_fails_on_a_cut_stream(strict_chat):
    with pytest.raises(DriverError, match="provider's stream"):
        strict_chat.open(stream(CLAUDE, CLAUDE.events(answer(1))[:-3])).read()


def test_strict_sends_nothing_without_a_thread(strict_chat, scripted):
    chat = Conversation(strict_chat.driver, scripted, "")
    with pytest.raises(DriverError, match="no thread id"):
        chat.step()
    assert not chat.received


def test_strict_refuses_a_tenant_in_observe_mode(launch, observing_tenant):
    with pytest.raises(DriverError, match="ConfigurationError"):
        launch(REPLAYSTATE_TOKEN=observing_tenant).start("strict")
