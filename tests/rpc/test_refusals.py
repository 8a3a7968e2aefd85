"""Bad tokens, bad input and passed limits: the code, the reason, the field, and nothing stored."""

import threading
from contextlib import ExitStack, contextmanager

import grpc
import pytest

from replaystate.rpc.errors import CODES
from replaystate.rpc.limits import LIMITS
from replaystate.rpc.uploads import PLACES, SLOW_PLACES
from replaystate.v1 import replaystate_pb2 as pb
from tests.support.conversations import CLAUDE, GEMINI, OPENAI, answer
from tests.support.service import encode, refusal, target, wait_until

METHODS = list(pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods_by_name)
PATH = "/replaystate.v1.ReplayStateService"
HELLO = CLAUDE.request("Hi.")
ANSWER = CLAUDE.response(answer(1))
LONG_ID = "x" * (LIMITS["id_length"] + 1)


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def test_every_error_reason_has_a_code():
    names = {
        name.removeprefix("ERROR_REASON_") for name, number in pb.ErrorReason.items() if number
    }
    assert set(CODES) == names


@pytest.mark.parametrize("method", METHODS)
def test_every_method_needs_a_known_token(service, method):
    altered = service.token[:-1] + ("1" if service.token.endswith("0") else "0")
    for token in ("", "nonsense", altered):
        assert refusal(service.call, method, token=token)[:2] == (
            "UNAUTHENTICATED",
            "INVALID_TOKEN",
        )


def test_the_scheme_may_have_any_case_and_spacing(service):
    metadata = [("authorization", f"bearer   {service.token}")]
    grant = service.call("CheckToken", token="", metadata=metadata)
    assert (grant.tenant, grant.permissions) == ("default", ["replay", "inspect", "delete"])


@pytest.mark.parametrize(
    ("permission", "allowed"),
    [
        ("replay", {"Prepare", "Capture", "Recover", "Route", "Correct", "Redact"}),
        ("inspect", {"InspectThread"}),
        ("delete", {"DeleteThread"}),
    ],
)
def test_a_permission_opens_only_its_methods(service, new_tenant, permission, allowed):
    token = new_tenant("--permission", permission).token
    assert service.call("CheckToken", token=token).permissions == [permission]
    for method in set(METHODS) - {"CheckToken"}:
        code, reason, _ = refusal(service.call, method, token=token)
        if method in allowed:
            assert code == "INVALID_ARGUMENT"
        else:
            assert (code, reason) == ("PERMISSION_DENIED", "MISSING_PERMISSION")


@pytest.mark.parametrize(
    ("changes", "reason", "field"),
    [
        ({"thread_id": ""}, "INVALID_FIELD", "thread_id"),
        ({"thread_id": " \n"}, "INVALID_FIELD", "thread_id"),
        ({"thread_id": LONG_ID}, "LIMIT_EXCEEDED", "thread_id"),
        ({"target": None}, "INVALID_FIELD", "target.wire"),
        ({"target": pb.Target(wire=99, url="a.example")}, "INVALID_FIELD", "target.wire"),
        ({"target": target("anthropic_messages", "", "m")}, "INVALID_FIELD", "target.url"),
        ({"target": CLAUDE.but(url="a/" * 5000).target}, "LIMIT_EXCEEDED", "target.url"),
        ({"target": CLAUDE.but(account=LONG_ID).target}, "LIMIT_EXCEEDED", "target.account"),
        ({"target": CLAUDE.but(model=LONG_ID).target}, "LIMIT_EXCEEDED", "target.model"),
        ({"body": b'{"messages": ['}, "MALFORMED_JSON", "BODY"),
        ({"body": b'{"model": "\xff"}'}, "MALFORMED_JSON", "BODY"),
        ({"body": b'{"a":' * 5000 + b"1" + b"}" * 5000}, "LIMIT_EXCEEDED", "BODY"),
        ({"target": GEMINI.target}, "WRONG_SHAPE", "BODY"),
    ],
)
def test_bad_input_names_its_field(service, thread_id, changes, reason, field):
    for call, name, body in (
        (service.prepare, "request", HELLO),
        (service.capture, "response", ANSWER),
    ):
        given = {"thread_id": thread_id, "target": CLAUDE.target, "body": body} | changes
        code, found, metadata = refusal(call, *given.values())
        assert (code, found) == ("INVALID_ARGUMENT", reason)
        assert metadata["field"].startswith(field.replace("BODY", name))
        assert ("limit" in metadata) == (reason == "LIMIT_EXCEEDED")
    assert not service.inspect(thread_id).turns


def test_malformed_state_names_its_path(service, thread_id):
    response = CLAUDE.response(answer(1))
    response["content"][0]["signature"] = 7
    code, reason, metadata = refusal(service.capture, thread_id, CLAUDE.target, response)
    assert (code, reason) == ("INVALID_ARGUMENT", "MALFORMED_STATE")
    assert metadata["field"] == "response.content[0].signature"
    assert not service.inspect(thread_id).turns


def test_foreign_compaction_is_a_failed_precondition(service, thread_id):
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": answer(1).blob}
    service.capture(thread_id, OPENAI.target, OPENAI.envelope([item]))
    other = OPENAI.but(account="other")
    refused = refusal(service.prepare, thread_id, other.target, other.request(item, "Go on."))
    assert refused[:2] == ("FAILED_PRECONDITION", "FOREIGN_CONVERSATION")
    assert "input[0]" in refused[2]["field"]


@pytest.mark.parametrize("data", [b"\xff\xff\xff", b"\x0a\x05ab", b"\x0a\x01\xff"])
def test_undecodable_protobuf_is_the_callers_mistake(service, data):
    prepare = service.channel.unary_unary(f"{PATH}/Prepare")
    refused = refusal(prepare, data, metadata=bearer(service.token))
    assert refused == ("INVALID_ARGUMENT", "INVALID_FIELD", {"field": "message"})


def test_a_receipt_opens_only_for_its_tenant_and_thread(service, thread_id, new_tenant):
    good = service.prepare(thread_id, CLAUDE.target, HELLO).receipt
    forgeries = [
        b"x",
        good[:-1],
        good[:-1] + bytes([good[-1] ^ 1]),
        service.prepare(f"{thread_id}-other", CLAUDE.target, HELLO).receipt,
        service.prepare(thread_id, CLAUDE.target, HELLO, token=new_tenant().token).receipt,
    ]
    expected = ("INVALID_ARGUMENT", "INVALID_RECEIPT", {"field": "receipt"})
    for forged in forgeries:
        assert (
            refusal(service.capture, thread_id, CLAUDE.target, ANSWER, receipt=forged) == expected
        )
        assert refusal(service.recover, thread_id, CLAUDE.target, forged, 400, b"") == expected
    missing = refusal(service.recover, thread_id, CLAUDE.target, b"", 400, b"")
    assert missing == ("INVALID_ARGUMENT", "INVALID_FIELD", {"field": "receipt"})
    assert service.inspect(thread_id) == pb.InspectThreadResponse()


def test_route_limits_and_names_its_candidates(service, thread_id):
    def route(candidates):
        request = encode(HELLO)
        return service.call("Route", thread_id=thread_id, request=request, candidates=candidates)

    most = [CLAUDE.target] * LIMITS["candidates"]
    assert len(route(most).fits) == len(most)
    assert refusal(route, [*most, CLAUDE.target])[2]["limit"] == "candidates"
    assert refusal(route, [CLAUDE.target, pb.Target()])[2] == {"field": "candidates[1].wire"}


def test_a_message_may_have_64_mib_and_no_more(service):
    def padded(size):
        return b"1".ljust(size - 5)  # The field's tag and length take five bytes.

    assert service.call("Redact", json=padded(64 << 20)).json == b"1"
    refused = refusal(service.call, "Redact", json=padded((64 << 20) + 1))
    assert refused[:2] == ("INVALID_ARGUMENT", "LIMIT_EXCEEDED")
    assert refused[2]["limit"] == "message_bytes"


@contextmanager
def open_call(service, tenant):
    """A call that stays in flight, because its message has not been sent."""
    send = threading.Event()

    def messages():
        send.wait()
        yield b""

    check = service.channel.stream_unary(f"{PATH}/CheckToken")
    call = check.future(messages(), metadata=bearer(tenant.token))
    try:
        wait_until(lambda: service.metric("replaystate_calls_in_flight", tenant=tenant.name))
        yield call
    finally:
        send.set()


def test_calls_in_flight_are_limited_for_each_tenant(service, new_tenant):
    tenant = new_tenant("--max-calls", 1)
    with open_call(service, tenant) as call:
        refused = refusal(service.call, "CheckToken", token=tenant.token)
        assert refused == ("RESOURCE_EXHAUSTED", "TOO_BUSY", {"limit": "calls_in_flight"})
        assert service.call("CheckToken").tenant == "default"
        call.cancel()
    labels = {"tenant": tenant.name, "code": "cancelled"}
    wait_until(lambda: service.metric("replaystate_errors_total", **labels))
    assert service.call("CheckToken", token=tenant.token).tenant == tenant.name


def test_stalled_uploads_do_not_block_their_tenant(service, new_tenant):
    tenant = new_tenant()
    with ExitStack() as stack:
        count = SLOW_PLACES + PLACES
        calls = [stack.enter_context(open_call(service, tenant)) for _ in range(count)]
        wait_until(
            lambda: service.metric("replaystate_calls_in_flight", tenant=tenant.name) == count
        )
        assert service.call("CheckToken", token=tenant.token, timeout=20).tenant == tenant.name
        wait_until(lambda: sum(call.done() for call in calls) == PLACES)
        slow = [call for call in calls if not call.done()]
        for call in set(calls) - set(slow):
            refused = refusal(call.result)
            assert refused == ("RESOURCE_EXHAUSTED", "TOO_BUSY", {"limit": "slow_uploads"})
    assert [call.exception() for call in slow] == [None] * SLOW_PLACES


def test_stored_bytes_are_limited(service, thread_id, new_tenant):
    token = new_tenant("--max-stored-mib", 1).token
    response = CLAUDE.response(answer(1).but(thought="x" * (2 << 20)))
    refused = refusal(service.capture, thread_id, CLAUDE.target, response, token=token)
    assert refused == ("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED", {"limit": "stored_bytes"})


def test_an_unknown_method_is_unimplemented(service):
    with pytest.raises(grpc.RpcError) as raised:
        service.channel.unary_unary(f"{PATH}/Missing")(b"")
    assert raised.value.code() is grpc.StatusCode.UNIMPLEMENTED
