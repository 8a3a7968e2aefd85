"""The TypeScript and Go clients, without a hook. Python's has its own folder."""

import json
import random
import time

import grpc
import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.clients.driver import DriverError, home_of, suspended
from tests.support.conversations import (
    BINDING_CLAUDE,
    CLAUDE,
    EACH_WIRE,
    OPENAI,
    answer,
    call,
    result,
)
from tests.support.service import encode, outcomes

pytestmark = pytest.mark.toolchain

SIGNATURE_REJECTED = b"Invalid `signature` in `thinking` block"


@pytest.fixture(params=["typescript", "go"])
def language(request):
    return request.param


def prepare(client, thread_id, *history, provider=CLAUDE, **options):
    request = encode(provider.request(*history))
    fields = {"thread_id": thread_id, "target": provider.target, "request": request}
    return client.call("Prepare", **fields, **options)


def failure(action):
    with pytest.raises(DriverError) as raised:
        action()
    return raised.value


def resumes(service):
    return [service.metric("replaystate_resumes_total", result=each) for each in ("hit", "miss")]


def test_every_rpc_is_there(launch, thread_id):
    client, called = launch().connect(), set()

    def rpc(method, **fields):
        called.add(method)
        return client.call(method, **fields)

    given, thread = answer(1, call(1)), {"thread_id": thread_id}
    where, response = thread | {"target": CLAUDE.target}, encode(CLAUDE.response(given))
    request = encode(CLAUDE.request("Hello.", given.bare, result(call(1))))
    assert rpc("CheckToken").tenant == "default"
    assert rpc("Capture", **where, response=response).reasoning == given.thought
    prepared = rpc("Prepare", **where, request=request)
    assert outcomes(prepared) == [("restored", None)]
    candidates = [OPENAI.target, CLAUDE.target]
    assert rpc("Route", **thread, request=request, wire=CLAUDE.wire, candidates=candidates).pinned
    rejection = {"receipt": prepared.receipt, "http_status": 400, "error_body": SIGNATURE_REJECTED}
    assert rpc("Recover", **where, **rejection).verdict == pb.VERDICT_RETRY
    assert rpc("InspectThread", **thread).turns[0].quarantined
    assert b"[redacted]" in rpc("Redact", json=response).json
    text = {"wire": CLAUDE.wire, "response": encode(CLAUDE.response(answer(2)))}
    [item] = rpc("Correct", **text, kind=pb.CORRECTION_KIND_CUSTOM, message="Call a tool.").items
    assert b"Call a tool." in item
    rpc("DeleteThread", **thread)
    assert not rpc("InspectThread", **thread).turns
    assert called == set(pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods_by_name)


def test_a_dry_run_has_no_receipt(launch, thread_id):
    client = launch().connect()
    assert prepare(client, thread_id, "Hello.").receipt
    assert not prepare(client, thread_id, "Hello.", dry_run=True).receipt


def test_errors_carry_their_reason(launch):
    client = launch().connect()
    error = failure(lambda: prepare(client, "", "Hello."))
    assert (error.kind, error.reason) == ("InvalidRequestError", "INVALID_FIELD")
    assert error.metadata == {"field": "thread_id"}
    error = failure(lambda: prepare(client, "t" * 3000, "Hello."))
    assert (error.kind, error.reason) == ("LimitError", "LIMIT_EXCEEDED")


def test_a_message_holds_up_to_64_mib(launch, thread_id):
    client, text = launch().connect(timeout_ms=60_000), "x" * (63 << 20)
    assert prepare(client, thread_id, text).request == encode(CLAUDE.request(text))
    assert failure(lambda: client.call("Redact", json=b" " * (65 << 20))).kind == "LimitError"


@pytest.mark.parametrize("provider", [*EACH_WIRE, BINDING_CLAUDE], ids=str)
def test_resuming_gives_what_a_plain_call_gives(launch, service, thread_id, provider):
    client, chance = launch().connect(), random.Random(str(provider))
    steps, hits = [["Begin."]], resumes(service)[0]
    for number in range(1, 41):
        history = [item for step in steps for item in step]
        options = {"observe": chance.random() < 0.1, "never_demote": chance.random() < 0.1}
        prepared = prepare(client, thread_id, *history, provider=provider, **options)
        plain = service.prepare(thread_id, provider.target, provider.request(*history), **options)
        assert (prepared.request, outcomes(prepared)) == (plain.request, outcomes(plain))
        assert not prepared.resume_points

        given = answer(number, f"Für {number} ✓")
        service.capture(thread_id, provider.target, provider.response(given), receipt=plain.receipt)
        steps.append([chance.choice([given, given.bare]), "Go on."])
        match chance.randrange(15):
            case 0:
                chance.choice(steps)[-1] = "Go ON."
            case 1:
                del steps[chance.randint(1, len(steps)) :]
            case 2:
                service.delete_thread(thread_id)
            case 3:
                service.recover(thread_id, provider.target, plain.receipt, 400, SIGNATURE_REJECTED)
    assert resumes(service)[0] > hits + 10


def test_the_memory_for_resuming_is_bounded(launch, service, thread_id):
    client = launch().connect(resume_bytes=500_000)

    def resumed(name, size=100_000):
        before = sum(resumes(service))
        prepare(client, thread_id + name, "x" * size, answer(1).bare, "On.", answer(2).bare, "On.")
        return sum(resumes(service)) > before

    assert [resumed(name) for name in "ababcba"] == [False, False, True, True, False, True, False]
    assert [resumed("too large", 300_000), resumed("too large", 300_000)] == [False, False]
    assert resumed("a")
    client.call("DeleteThread", thread_id=thread_id + "a")
    assert not resumed("a")


def test_a_retried_capture_does_not_bring_back_a_deleted_thread(
    launch, interposer, service, thread_id
):
    def fail_once_and_delete(*_):
        interposer.fail(None)
        time.sleep(0.5)  # Far longer than a call takes to arrive, which its age leaves out.
        service.delete_thread(thread_id)
        return grpc.StatusCode.UNAVAILABLE

    service.capture(thread_id, CLAUDE.target, CLAUDE.response(answer(1)))
    client, interposer.interfere = launch(interposer).connect(), fail_once_and_delete
    fields = {"target": CLAUDE.target, "response": encode(CLAUDE.response(answer(2)))}
    error = failure(lambda: client.call("Capture", thread_id=thread_id, **fields))
    assert error.reason == "THREAD_DELETED"


def assert_threads_are_at_home(client, replicas):
    def served(replica):
        return replica.metric("replaystate_call_duration_seconds_count", method="prepare")

    for replica in replicas:
        names = [name for n in range(64) if home_of(name := f"thread {n}", replicas) is replica]
        before = served(replica)
        for name in names[:5] * 2:
            prepare(client, name, "Hello.")
        assert served(replica) == before + 10


def test_threads_spread_over_a_list_of_addresses(launch, replicas):
    assert_threads_are_at_home(launch(*replicas).connect(), replicas)


def test_threads_spread_over_the_addresses_of_a_name(launch, replicas):
    address = replicas[0].address.replace("127.0.0.1", "http://replicas.test")
    client = launch(*replicas, REPLAYSTATE_ADDRESS=address)
    assert_threads_are_at_home(client.connect(hosts=["127.0.0.1", "127.0.0.2"]), replicas)

    # They stay there when the next look-up, which is due after 10 s, finds nothing.
    client.ask("resolve", hosts=[])
    time.sleep(10)
    assert_threads_are_at_home(client, replicas)


@pytest.mark.parametrize("language", ["go"])
def test_threads_spread_over_the_callers_connections(launch, replicas):
    client = launch(*replicas, REPLAYSTATE_ADDRESS="not://used")
    assert_threads_are_at_home(client.connect(conns=[r.address for r in replicas]), replicas)


def test_a_thread_leaves_a_replica_that_hangs(launch, replicas, thread_id):
    client, home = launch(*replicas).connect(timeout_ms=3000), home_of(thread_id, replicas)
    [other] = set(replicas) - {home}
    home.capture(thread_id, CLAUDE.target, CLAUDE.response(answer(1)))
    history = "Hello.", answer(1).bare, "Go on."
    first, misses = prepare(client, thread_id, *history), resumes(other)[1]
    with suspended(home):
        assert prepare(client, thread_id, *history).request == first.request
        with suspended(other):
            assert failure(lambda: client.call("CheckToken")).kind == "DeadlineError"
    assert resumes(other)[1] == misses + 1
    assert json.loads(first.request) == CLAUDE.request("Hello.", answer(1), "Go on.")


def test_a_token_file_is_read_as_saved_and_again_after_a_refusal(launch, service, tmp_path):
    file = tmp_path / "token"
    file.write_text("expired\n")
    client = launch(
        REPLAYSTATE_ADDRESS=f" {service.address} ,",
        REPLAYSTATE_TOKEN="",
        REPLAYSTATE_TOKEN_FILE=str(file),
    ).connect()
    assert failure(lambda: client.call("CheckToken")).reason == "INVALID_TOKEN"
    file.write_bytes(f"\ufeff{service.token} \r\n".encode())
    assert client.call("CheckToken").tenant == "default"


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("TOKEN", "", "no token"),
        ("TOKEN", "two words", "one word"),
        ("ADDRESS", "ftp://127.0.0.1:1", "an address is"),
        ("ADDRESS", "127.0.0.1:port", "an address is"),
        ("ADDRESS", "127.0.0.1:70000", "an address is"),
        ("ADDRESS", ",", "empty"),
        ("CA_FILE", "missing.pem", "missing.pem"),
        ("CA_FILE", __file__, "holds no"),
    ],
    ids=lambda value: value.rpartition("/")[2],
)
def test_a_wrong_setting_is_named(launch, setting, value, message):
    error = failure(launch(**{f"REPLAYSTATE_{setting}": value}).connect)
    assert error.kind == "ConfigurationError"
    assert message in str(error)
