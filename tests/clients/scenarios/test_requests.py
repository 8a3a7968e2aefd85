"""Which requests a hook takes, for which thread, and what it tells whom."""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clients.driver import DriverError
from tests.clients.scripted import Conversation, Script, whole
from tests.support.conversations import BEDROCK_CLAUDE, CLAUDE, EACH_WIRE, OPENAI

pytestmark = pytest.mark.toolchain

HEADER = "x-replaystate-thread"
VERTEX = "/v1/projects/p/locations/global/publishers/anthropic/models"


@pytest.mark.parametrize("provider", EACH_WIRE, ids=str)
def test_state_is_restored_and_later_steps_resume(chat, service, provider):
    chat.provider, hits = provider, service.metric("replaystate_resumes_total", result="hit")
    assert [chat.step() for _ in range(4)] == [[], [1], [1, 2], [1, 2, 3]]
    assert service.metric("replaystate_resumes_total", result="hit") >= hits + 2
    assert not chat.driver.warnings


@pytest.mark.parametrize(
    "path", ["/v1/messages/", "/v1/messages?beta=true", f"{VERTEX}/{CLAUDE.model}:rawPredict"]
)
def test_other_paths_of_a_wire_are_taken(chat, scripted, path):
    assert [chat.step(url=scripted.url + path) for _ in range(2)] == [[], [1]]
    assert chat.received[0].path == path


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("PUT", "/v1/messages"),
        ("POST", "/v1/messages/count_tokens"),
        ("POST", "/v1/embeddings?next=/responses"),
        ("POST", f"{VERTEX}/count-tokens:rawPredict"),
    ],
)
def test_other_requests_pass_untouched(chat, scripted, method, path):
    chat.step(url=scripted.url + path, method=method, headers={HEADER: "other"})
    assert chat.received[0].body == chat.request
    assert HEADER not in chat.received[0].headers
    assert not chat.driver.events


@pytest.mark.parametrize("path", ["invoke", "invoke-with-response-stream"])
def test_a_model_call_that_is_not_covered_is_warned_of_once(launch, scripted, thread_id, path):
    chat = Conversation(launch().start(), scripted, thread_id)
    for _ in range(2):
        chat.step(url=f"{scripted.url}/model/anthropic.claude-v1%3A0/{path}")
    assert chat.received[0].body == chat.request
    [warning] = chat.driver.warnings
    assert "InvokeModel is not covered" in warning


def test_the_header_names_the_thread_and_is_removed(chat, service):
    named = f"{chat.thread_id}-named"
    assert [chat.step(headers={HEADER: named}) for _ in range(2)] == [[], [1]]
    assert HEADER not in chat.received[0].headers
    assert len(service.inspect(named).turns) == 2
    assert not service.inspect(chat.thread_id).turns


def test_a_key_reaches_the_provider_and_not_the_service(chat, scripted):
    chat.step(url=f"{scripted.url}/v1/messages?key=secret", headers={"x-api-key": "secret"})
    assert chat.received[0].path == "/v1/messages?key=secret"
    assert chat.received[0].headers["x-api-key"] == "secret"
    assert {event["url"] for event in chat.driver.events} == {f"{scripted.url}/v1/messages"}


def test_requests_without_a_thread_bypass_and_are_counted_later(launch, scripted, service):
    def counted():
        return service.metric("replaystate_client_bypasses_total", cause="no_thread")

    chat, before = Conversation(launch().start(), scripted, ""), counted()
    assert [chat.step() for _ in range(3)] == [[], [], []]
    assert chat.received[0].body == chat.request
    assert chat.driver.causes("bypassed") == ["no_thread"] * 3
    assert len(chat.driver.warnings) == 1
    chat.thread_id = "named at last"
    chat.step()
    chat.step()
    assert counted() == before + 3


@pytest.mark.parametrize("result", ["hit", "miss"])
def test_a_step_that_carries_counts_resumes_and_reports_them_once(chat, scripted, service, result):
    def counted():
        bypasses = service.metric("replaystate_client_bypasses_total", cause="no_thread")
        return bypasses, service.metric("replaystate_resumes_total", result=result)

    for _ in range(3):
        chat.step()
    bypasses, resumes = counted()
    if result == "miss":
        service.delete_thread(chat.thread_id)
    Conversation(chat.driver, scripted, "").step()
    chat.step()
    assert counted() == (bypasses + 1, resumes + 1)


def test_a_signed_request_is_sent_as_it_is_and_captured(chat):
    chat.step()
    assert chat.step(headers={"authorization": "AWS4-HMAC-SHA256 Signature=0"}) == []
    assert chat.received[0].body == chat.request
    assert chat.driver.causes("bypassed") == ["error"]
    assert chat.step() == [1, 2]


def test_a_thread_header_that_a_signature_covers_is_sent_along(chat):
    signature = "AWS4-HMAC-SHA256 Credential=a/1/b/c/aws4_request, SignedHeaders={}, Signature=0"
    for covered, is_sent in [("x-replaystate-thread", True), ("x-amz-date", False)]:
        headers = {"x-replaystate-thread": "named", "authorization": signature.format(covered)}
        chat.step(headers=headers)
        assert ("x-replaystate-thread" in chat.received[0].headers) == is_sent


def test_a_body_that_the_service_cannot_read_is_left_to_the_provider(chat, scripted):
    play, received = scripted.play(whole({"error": "no"}, 400))
    response = chat.driver.open(f"{scripted.url}/v1/messages", b"{", chat.thread_id, headers=play)
    assert (response.status, response.read()) == (400, b'{"error": "no"}')
    assert [each.body for each in received] == [b"{"]
    assert chat.driver.kinds() == ["bypassed"]


def test_a_declared_change_of_account_falls_back_with_one_warning(chat):
    chat.provider = OPENAI
    chat.step(account="ours")
    assert [chat.step(account="theirs") for _ in range(3)] == [[], [2], [2, 3]]
    [warning] = chat.driver.warnings
    assert "issuer_mismatch" in warning.lower()
    assert "Private thought" not in warning


def test_a_foreign_compaction_item_is_raised(chat, scripted):
    chat.provider = OPENAI
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": chat.next_answer().blob}
    compacted = whole({"object": "response.compaction", "output": [item]})
    chat.open(compacted, url=f"{scripted.url}/v1/responses/compact", account="ours").read()
    chat.history = [item, "Go on."]
    chat.step(account="ours")
    with pytest.raises(DriverError) as raised:
        chat.step(account="theirs")
    assert (raised.value.kind, raised.value.reason) == ("RefusedError", "FOREIGN_CONVERSATION")
    assert not chat.received


def test_concurrent_threads_never_mix(chat, scripted):
    def converse(index):
        own = Conversation(chat.driver, scripted, f"{chat.thread_id}-{index}", CLAUDE, 10 * index)
        own.next_answer = lambda make=own.next_answer: make().but(text="The same in every thread.")
        for step in range(4):
            assert own.step(streamed=index % 2) == list(range(10 * index, 10 * index + step))
            assert own.received[0].body.count(b'"signature"') == step

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(converse, range(1, 13)))


def test_a_failing_callback_harms_nothing(launch, scripted, thread_id):
    chat = Conversation(launch().start(failing_callback=True), scripted, thread_id)
    assert [chat.step(streamed=True) for _ in range(2)] == [[], [1]]
    assert ["callback" in warning for warning in chat.driver.warnings] == [True] * 4


def test_bad_credentials_are_found_at_start_up(launch, service):
    reader = service.cli("token", "create", "default", "--permission", "inspect")
    for token, reason in ("wrong", "INVALID_TOKEN"), (reader, "MISSING_PERMISSION"):
        with pytest.raises(DriverError) as raised:
            launch(REPLAYSTATE_TOKEN=token).start()
        assert raised.value.kind == "AuthenticationError"
        assert raised.value.reason == reason


def test_strict_keeps_the_cause_of_an_error_that_bedrock_does_not_model(
    launch, scripted, thread_id
):
    def checksummed(data):
        return data + struct.pack(">I", zlib.crc32(data))

    fields = {b":message-type": b"error", b":error-code": b"Odd", b":error-message": b"Try again."}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    frame = checksummed(checksummed(struct.pack(">II", 16 + len(headers), len(headers))) + headers)
    chat = Conversation(launch().start("strict"), scripted, thread_id, BEDROCK_CLAUDE)
    script = Script([frame], "application/vnd.amazon.eventstream")
    assert b"Odd: Try again." in chat.open(script, streamed=True).read()
