import asyncio
import json
import re
import time

import grpc
import pytest

import replaystate_client as rs
from replaystate_client.v1 import replaystate_pb2 as pb
from tests.support.conversations import AZURE, CLAUDE, OPENAI, answer, call, result
from tests.support.service import encode, free_addresses

FIRST = answer(1, call(1))
LOOP = ("Weather?", FIRST.bare, result(call(1)))


@pytest.fixture(params=["sync", "async"])
def ask(request, service):
    """Calls a method of either client. The async one meets a new event loop on every call."""
    if request.param == "sync":
        with rs.Client(service.address, token=service.token) as client:
            yield lambda name, *args, **options: getattr(client, name)(*args, **options)
    else:
        client = rs.AsyncClient(service.address, token=service.token)
        yield lambda name, *args, **options: asyncio.run(getattr(client, name)(*args, **options))
        asyncio.run(client.close())


@pytest.mark.parametrize("kind", [rs.Client, rs.AsyncClient])
def test_every_rpc_has_a_documented_method(kind):
    for rpc in pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods_by_name:
        assert getattr(kind, re.sub(r"(?<!^)(?=[A-Z])", "_", rpc).lower()).__doc__


def test_a_thread_from_first_capture_to_deletion(ask, thread_id):
    target, request = CLAUDE.target, encode(CLAUDE.request(*LOOP))
    assert ask("check_token").tenant == "default"

    receipt = ask("prepare", thread_id, target, encode(CLAUDE.request("Weather?"))).receipt
    events = map(encode, CLAUDE.events(FIRST))
    captured = ask("capture", thread_id, target, events=events, receipt=receipt)
    assert captured.reasoning == FIRST.thought

    prepared = ask("prepare", thread_id, target, request)
    assert json.loads(prepared.request) == CLAUDE.request("Weather?", FIRST, result(call(1)))
    assert [outcome.action for outcome in prepared.outcomes] == [rs.Action.ACTION_RESTORED]
    assert FIRST.blob not in repr(prepared)
    assert FIRST.blob.encode() not in ask("redact", prepared.request)
    assert ask("route", thread_id, request, [CLAUDE.but(account="b").target, target]).pinned == 1

    rejection = b"Invalid `signature` in `thinking` block"
    recovery = ask(
        "recover",
        thread_id,
        target,
        receipt=prepared.receipt,
        http_status=400,
        error_body=rejection,
    )
    assert recovery.verdict == rs.Verdict.VERDICT_RETRY
    assert ask("inspect_thread", thread_id).turns[0].quarantined

    ask("delete_thread", thread_id)
    assert not ask("inspect_thread", thread_id).turns


def test_a_dry_run_has_no_receipt(client, thread_id):
    request = encode(CLAUDE.request("Hello."))
    assert not client.prepare(thread_id, CLAUDE.target, request, dry_run=True).receipt


def test_correct(ask):
    items = ask(
        "correct",
        CLAUDE.wire,
        encode(CLAUDE.response(answer(1))),
        kind=rs.CorrectionKind.CORRECTION_KIND_CUSTOM,
        message="Call a tool.",
    )
    assert b"Call a tool." in items[0]


def test_errors_have_a_class_a_reason_and_a_field(ask, thread_id):
    with pytest.raises(rs.InvalidRequestError) as raised:
        ask("prepare", "", CLAUDE.target, b"{}")
    assert raised.value.code == grpc.StatusCode.INVALID_ARGUMENT
    assert (raised.value.reason, raised.value.metadata["field"]) == ("INVALID_FIELD", "thread_id")

    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": FIRST.blob}
    ask("capture", thread_id, OPENAI.target, encode(OPENAI.envelope([compaction])))
    with pytest.raises(rs.RefusedError, match="FOREIGN_CONVERSATION"):
        ask("prepare", thread_id, AZURE.target, encode(AZURE.request(compaction, "Go on.")))


def test_a_body_may_pass_the_default_limit_of_grpc(client, thread_id):
    request = encode(CLAUDE.request("x" * 6_000_000))
    assert client.prepare(thread_id, CLAUDE.target, request).request == request
    with pytest.raises(rs.LimitError):
        client.redact(b" " * (64 * 2**20 + 1))


@pytest.mark.parametrize("text", ["größe", "half of a pair: \ud83d"])
def test_a_body_may_be_a_dict(ask, thread_id, text):
    prepared = ask("prepare", thread_id, CLAUDE.target, CLAUDE.request("Weather?"))
    ask("capture", thread_id, CLAUDE.target, events=CLAUDE.events(FIRST), receipt=prepared.receipt)
    exact = {"metadata": {"seed": 2**80, "note": text}}
    prepared = ask("prepare", thread_id, CLAUDE.target, CLAUDE.request(*LOOP) | exact)
    assert json.loads(prepared.request) == CLAUDE.request("Weather?", FIRST, LOOP[2]) | exact
    as_text = json.dumps(exact, ensure_ascii=False)
    assert json.loads(ask("redact", as_text)) == exact


def test_a_buffer_that_changes_later_does_not_fool_resuming(client, thread_id):
    buffer = bytearray(encode(CLAUDE.request("One", answer(1).bare, "Two")))
    client.prepare(thread_id, CLAUDE.target, buffer)
    buffer[:] = buffer.replace(b"One", b"Uno")
    assert client.prepare(thread_id, CLAUDE.target, buffer).request == buffer


def test_an_absent_service_is_unavailable_and_a_closed_client_says_so():
    with (
        rs.Client(free_addresses(1), token="any", timeout=0.3) as client,
        pytest.raises(rs.UnavailableError) as raised,
    ):
        client.check_token()
    assert raised.value.code == grpc.StatusCode.UNAVAILABLE
    with pytest.raises(rs.ConfigurationError, match="closed"):
        client.check_token()


async def test_concurrent_calls_get_their_own_replies(service, thread_id):
    requests = [encode(CLAUDE.request(f"Question {number}")) for number in range(40)]
    async with rs.AsyncClient(service.address, token=service.token) as client:
        replies = await asyncio.gather(
            *(client.prepare(thread_id, CLAUDE.target, request) for request in requests)
        )
    assert [reply.request for reply in replies] == requests


def test_a_retried_capture_does_not_bring_back_a_deleted_thread(interposer, service, thread_id):
    def fail_once_and_delete(*_):
        interposer.fail(None)
        time.sleep(0.5)  # Far longer than a call takes to arrive, which its age leaves out.
        service.delete_thread(thread_id)
        return grpc.StatusCode.UNAVAILABLE

    interposer.interfere = fail_once_and_delete
    client = rs.Client(interposer.address, token=service.token)
    with client, pytest.raises(rs.ReplayStateError) as caught:
        client.capture(thread_id, CLAUDE.target, CLAUDE.response(FIRST))
    assert caught.value.reason == "THREAD_DELETED"
