"""Markers go into every call, and are looked for in all that an operator or a caller's log sees."""

import base64
import json
import random

import grpc
import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.safety.conversation import REJECTION, Conversation, new_answer
from tests.safety.markers import MARKERS, leaks
from tests.safety.support import admin, newest_thread, sized
from tests.support.conversations import CLAUDE, EACH_WIRE, EVERY_PROVIDER, OPENAI
from tests.support.postgres import PASSWORD, sql
from tests.support.service import Service, encode, wait_until

BLOB = base64.b64encode(MARKERS["state"].encode() * 3).decode()
STATE = f"{MARKERS['thought']} {BLOB}"


class Watched:
    """A service at its most verbose, and all that it has said apart from provider JSON."""

    def __init__(self, service):
        self.service = service
        self._log_start = len(service.log())
        self.said = []
        self.codes = set()
        self.secrets = {name: marker.encode() for name, marker in MARKERS.items()}
        self.secrets["password"] = PASSWORD.encode()
        self.secrets["root key"] = base64.b64decode(self._keyring_line())
        self.add_token(service.token)

    def _keyring_line(self):
        lines = (self.service.data_dir / "keyring").read_text().splitlines()
        return next(line.split()[0] for line in lines if line and not line.startswith("#"))

    def add_token(self, token):
        """Its hex spelling is the one in the token."""
        self.secrets[f"token {len(self.secrets)}"] = bytes.fromhex(token.rpartition("_")[2])
        return token

    def attempt(self, action, /, *arguments, **options):
        try:
            return action(*arguments, **options)
        except grpc.RpcError as error:
            self.codes.add(error.code().name)
            metadata = [*error.initial_metadata(), *error.trailing_metadata()]
            self.said += [error.details(), *(repr(value) for _, value in metadata)]
            return None

    def call(self, method, **fields):
        return self.attempt(self.service.call, method, **fields)

    def check(self):
        log, metrics = self.service.log()[self._log_start :], self.service.metrics()
        assert "debug" in log and "replaystate_errors_total" in metrics
        for text in ("\n".join(set(self.said)), log, metrics):
            assert not leaks(text, self.secrets), next(
                line for line in text.splitlines() if leaks(line, self.secrets)
            )


@pytest.fixture(scope="module", params=sized(quick=["json"], soak=["json", "text"]))
def verbose(request, postgres):
    options = ["--log-level", "debug", "--log-format", request.param]
    with Service(*options, database_url=postgres.create_database()) as service:
        yield service
        assert not leaks(service.log(), Watched(service).secrets)


@pytest.fixture
def watched(verbose):
    return Watched(verbose)


def marked_answer(provider, *content):
    return new_answer(*content).but(
        thought=MARKERS["thought"] if provider.has_thought else None,
        blob=BLOB if provider.has_blob else None,
    )


def marked_conversation(provider, token=None):
    provider = provider.but(account=MARKERS["account"])
    conversation = Conversation(provider, token)
    conversation.thread_id += MARKERS["thread"]
    conversation.history = [MARKERS["prompt"]]
    return conversation


def use_every_method(watched, provider):
    service, conversation = watched.service, marked_conversation(provider)
    for streamed in (False, True):
        reply = marked_answer(provider)
        conversation.capture(
            service, reply, conversation.prepare(service).receipt, streamed=streamed
        )
        conversation.add(reply)
    prepared = conversation.prepare(service)
    assert leaks(prepared.request, watched.secrets) & {"state", "thought"}

    echo = prepared.request.decode()
    for body in (
        {"error": {"message": f"{REJECTION['error']['message']}: {echo}", "code": STATE}},
        {"error": {"message": f"Unrelated: {echo}", "type": STATE}, "request": json.loads(echo)},
        f"<html>invalid_encrypted_content {echo}</html>".encode(),
        b"\xff" + prepared.request[:-9],
    ):
        watched.said.append(str(conversation.recover(service, prepared.receipt, body)))
    watched.said.append(str(conversation.route(service)))
    watched.said.append(str(service.call("CheckToken")))
    response = encode(provider.response(reply))
    kind = pb.CORRECTION_KIND_CUSTOM
    watched.call("Correct", wire=provider.wire, response=response, kind=kind, message=STATE)
    redacted = service.call("Redact", json=prepared.request).json
    assert "state" not in leaks(redacted, watched.secrets)
    inspected = service.inspect(conversation.thread_id)
    assert leaks(inspected.SerializeToString(), watched.secrets) <= {"account", "host"}
    return conversation


def mutations(value):
    """Copies of a JSON value, each with state in one wrong place or shape."""
    yield from (STATE, [STATE], {"text": STATE, "type": STATE}, 7, None)
    if isinstance(value, dict):
        for key, child in value.items():
            yield {other: each for other, each in value.items() if other != key}
            yield from (value | {key: changed} for changed in mutations(child))
    elif isinstance(value, list):
        for at, child in enumerate(value):
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in mutations(child))


def malformed(value, chance):
    """Bodies of the wrong shape, and bodies that stop parsing at or next to a marker."""
    shapes, data = [encode(each) for each in mutations(value)], encode(value)
    cuts = [data[:at] + junk for at in range(1, len(data), 5) for junk in (b"", b'"' + data[at:])]
    bad_text = [data.replace(b"Kw3Vd5", b"Kw3Vd5" + junk) for junk in (b"\xff", b"\\u12", b"\n")]
    count = sized(quick=25, soak=60)
    sampled = (chance.sample(each, min(count, len(each))) for each in (shapes, cuts))
    return [*next(sampled), *next(sampled), *bad_text, b"[" * 5000 + data]


def test_the_search_finds_every_spelling():
    secrets = {"state": MARKERS["state"].encode()}
    for lead in (b"", b"\xfb", b"\xfb\xff"):
        data = lead + secrets["state"] + b"\xff"
        encoded = base64.b64encode(data)
        for text in (data, data.hex(), encoded, f"\\\\x{encoded.hex()}"):
            assert leaks(text, secrets) == {"state"}
    assert not leaks(MARKERS["thought"], secrets)


def test_valid_calls_and_echoing_errors_leak_nothing(watched):
    for provider in EVERY_PROVIDER:
        use_every_method(watched, provider).delete(watched.service)
    for method in pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods:
        assert method.name.lower() in watched.service.log().replace("_", "")
    watched.check()


@pytest.mark.parametrize("provider", sized(quick=EACH_WIRE, soak=EVERY_PROVIDER), ids=str)
def test_malformed_input_leaks_nothing(watched, provider, thread_id):
    chance, reply = random.Random(0), marked_answer(provider)
    where = {"thread_id": thread_id + MARKERS["thread"], "target": provider.target}
    request = provider.request(MARKERS["prompt"], reply, "Go on.")
    receipt = watched.call("Prepare", request=encode(request), **where).receipt
    for body in malformed(request, chance):
        watched.call("Prepare", request=body, **where)
        watched.call("Route", thread_id=thread_id, request=body, candidates=[provider.target])
        watched.call("Redact", json=body)
    correct = {"wire": provider.wire, "kind": pb.CORRECTION_KIND_COMMENT, "message": STATE}
    for body in malformed(provider.response(reply), chance):
        watched.call("Capture", response=body, **where)
        watched.call("Correct", response=body, **correct)
        watched.call("Recover", receipt=receipt, http_status=400, error_body=body, **where)
    events = provider.events(reply)
    for at, event in enumerate(events):
        for body in malformed(event, chance)[:: sized(quick=4, soak=3)]:
            changed = [*map(encode, events[:at]), body, *map(encode, events[at + 1 :])]
            watched.call("Capture", events=changed, return_events=True, **where)
    assert watched.codes == {"INVALID_ARGUMENT"}
    watched.check()


def test_secrets_in_the_wrong_field_leak_nothing(watched, thread_id):
    service, token = watched.service, watched.service.token
    request, response = encode(CLAUDE.request("Hi.")), encode(CLAUDE.response(new_answer()))
    where = {"thread_id": thread_id, "target": CLAUDE.target}
    for text in (STATE, token, STATE * 1000):
        data = text.encode()
        for url in (text, f"https://user:{text}@[bad", f"https://models.example.com:{text}/v1"):
            target = CLAUDE.but(url=url).target
            watched.call("Prepare", thread_id=thread_id, target=target, request=request)
        odd = CLAUDE.but(url=f"https://{MARKERS['host']}.example.com/?key={text}", model=text)
        watched.call("Capture", thread_id=text, target=odd.target, response=response)
        watched.call("Prepare", thread_id=text, target=odd.target, request=request)
        watched.call("Prepare", request=request, resume=data, **where)
        watched.call("Capture", response=response, receipt=data, **where)
        watched.call("Recover", receipt=data, error_body=data, **where)
        watched.call("InspectThread", thread_id=text)
        watched.call("DeleteThread", thread_id=text)
        correct = {"wire": CLAUDE.wire, "kind": pb.CORRECTION_KIND_RETURN, "message": text}
        watched.call("Correct", response=response, tool_name=text, **correct)
        watched.call("Correct", response=response, arguments=data, **correct)
    ignored = [{"type": STATE, "reason": STATE}]
    service.capture(**where, response=json.loads(response) | {"input_transformations": ignored})
    for method in pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods:
        raw = service.channel.unary_unary(f"/{method.containing_service.full_name}/{method.name}")
        watched.attempt(
            raw, b"\xff" + STATE.encode(), metadata=[("authorization", f"Bearer {token}")]
        )
    assert watched.codes == {"INVALID_ARGUMENT"}
    watched.check()


def test_refused_tokens_leak_nothing(watched):
    commands = admin(watched.service)
    weak, revoked = (watched.add_token(commands("token", "create", "default")) for _ in range(2))
    commands("token", "revoke", revoked.split("_")[1])
    unknown = watched.add_token(f"rs_{'0' * 12}_{random.Random(0).randbytes(32).hex()}")
    for method in pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods:
        for token in (weak, revoked, unknown, MARKERS["stranger"], f"{weak} {weak}"):
            watched.call(method.name, token=token)
        watched.call(method.name, token="", metadata=[("authorization", weak)])
    assert {"UNAUTHENTICATED", "PERMISSION_DENIED"} <= watched.codes
    watched.check()


def test_failures_of_storage_leak_nothing(watched, postgres):
    service, url = watched.service, watched.service.database_url
    conversation = marked_conversation(OPENAI)
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": BLOB}
    service.capture(conversation.thread_id, conversation.provider.target, OPENAI.envelope([item]))
    watched.attempt(service.prepare, conversation.thread_id, OPENAI.target, OPENAI.request(item))

    def capture_and_prepare():
        reply = marked_answer(OPENAI)
        watched.attempt(conversation.capture, service, reply)
        conversation.add(reply)
        watched.attempt(conversation.prepare, service)

    # Postgres quotes the failing row in this error, which the service does not expect.
    sql(url, "ALTER TABLE replaystate.records ADD CONSTRAINT never CHECK (false) NOT VALID")
    capture_and_prepare()
    sql(url, "ALTER TABLE replaystate.records DROP CONSTRAINT never")
    spoil = "UPDATE replaystate.threads SET wrapped_key = 'x', version = 1 WHERE thread = $1"
    sql(url, spoil, newest_thread(service, "default")[1])
    capture_and_prepare()
    postgres.kill()
    try:
        capture_and_prepare()
        wait_until(lambda: service.health() == "NOT_SERVING")
    finally:
        postgres.start()
    wait_until(lambda: service.health() == "SERVING")
    assert watched.codes == {"FAILED_PRECONDITION", "INTERNAL", "DATA_LOSS", "UNAVAILABLE"}
    watched.check()


def test_a_dump_holds_nothing_in_the_clear(watched, postgres):
    service = watched.service
    watched.add_token(admin(service)("tenant", "create", "in-the-clear"))
    private = CLAUDE.but(url=f"https://{MARKERS['host']}.example.com")
    conversations = [use_every_method(watched, each) for each in (*EVERY_PROVIDER, private)]
    conversations[0].delete(service)
    dump = postgres.dump(service.database_url)
    assert leaks(dump, watched.secrets | {"tenant name": b"in-the-clear"}) == {"tenant name"}
    assert dump.count("\\\\x01") > 3 * len(conversations)
