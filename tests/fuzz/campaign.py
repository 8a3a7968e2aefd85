"""Sends generated bad input to a real service: `python -m tests.fuzz.campaign CALLS [SEED]`."""

import random
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import grpc
from google.protobuf.message import Message

from replaystate.v1 import replaystate_pb2 as pb
from tests.fuzz import mutations
from tests.fuzz.mutations import CANARY, mutated_bytes, mutated_events, mutated_json
from tests.fuzz.samples import replayed, samples_of
from tests.replay.invariants.backends import Remote
from tests.replay.invariants.exact import dump, parse
from tests.replay.invariants.providers import PROVIDERS, WIRES
from tests.support.service import Service, error_info, target

CALLS_PER_THREAD = 100
DEADLINE = 30
REFUSALS = {grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION}
WRITES = ("Capture", "Recover", "DeleteThread")
# Every generated text, reasoning and blob holds one of these.
PAYLOAD = re.compile(rf"{CANARY}|Text \d|why\d+\.\d|\+/\+/|-_-_")
ODD_NAMES = [
    "",
    " ",
    "\0",
    "a" * 3000,
    "%ff%00",
    "漢",
    "http://[",
    "//:99999",
    "a://b:c",
    "\n",
    "/",
]


@dataclass(frozen=True)
class Fault:
    kind: str
    method: str
    request: bytes  # The serialised message.


class Campaign:
    """Each thread holds a story, so that damaged requests meet real turns, and the reverse."""

    def __init__(self, service, seed):
        self.service, self.seed = service, seed
        self.metadata = [("authorization", f"Bearer {service.token}")]
        self.counts = Counter()  # By method and by reason of refusal, or "OK".
        self.faults = []

    def run(self, calls):
        for number in range(calls // CALLS_PER_THREAD):
            seed = f"{self.seed}.{number}"
            self.rng, backend = random.Random(seed), Remote(self.service)
            self.samples = samples_of(backend, WIRES[number % len(WIRES)], seed)
            self.thread_id = backend.thread_id
            self.stored = self.service.inspect(self.thread_id)
            for _ in range(CALLS_PER_THREAD):
                self.sample = self.rng.choice(self.samples)
                self.wire = self.sample.provider.wire
                self.rng.choice(self.CALLS)(self)
        if PAYLOAD.search(self.service.log()):
            self.faults.append(Fault("the log quotes a payload", "", b""))
        return self

    def send(self, method, request):
        """The reply, or None after a refusal."""
        data = request.SerializeToString() if isinstance(request, Message) else request
        path = f"/replaystate.v1.ReplayStateService/{method}"
        decode = getattr(pb, f"{method}Response").FromString
        call = self.service.channel.unary_unary(path, response_deserializer=decode)
        try:
            reply, problem = call(data, metadata=self.metadata, timeout=DEADLINE), None
            self.counts[method, "OK"] += 1
        except grpc.RpcError as error:
            reply, problem = None, self._judge(method, error)
        if method in WRITES:
            before, self.stored = self.stored, self.service.inspect(self.thread_id)
            if reply is None and self.stored != before:
                problem = "a refused call changed the thread"
        if problem:
            self.faults.append(Fault(problem, method, data))
        return reply

    def _judge(self, method, error):
        if error.code() not in REFUSALS:
            self.counts[method, error.code().name] += 1
            return f"{error.code().name}: {error.details()}"
        info = error_info(error)
        self.counts[method, info.reason] += 1
        if PAYLOAD.search(f"{error.details()} {info}"):
            return "the error quotes the payload"
        return None

    def expect_json(self, method, request, *bodies):
        for body in bodies:
            try:
                parse(body)
            except ValueError:
                self.faults.append(
                    Fault("the reply is not JSON", method, request.SerializeToString())
                )

    def target(self, provider=None):
        provider = provider or self.sample.provider
        if self.rng.random() < 0.15:
            provider = self.rng.choice([p for p in PROVIDERS if p.wire == provider.wire])
        model = provider.model if self.rng.random() < 0.9 else ""
        return target(provider.wire, provider.url, model, provider.account)

    def place(self):
        return {"thread_id": self.thread_id, "target": self.target()}

    def damaged(self, value):
        return mutated_json(self.rng, value, self.wire)

    def prepare(self, body=None, **fields):
        flags = ("keep_unknown_state", "observe", "never_demote")
        fields |= {flag: self.rng.random() < 0.25 for flag in flags}
        body = body or self.damaged(self.sample.request)
        request = pb.PrepareRequest(**self.place(), request=body, **fields)
        reply = self.send("Prepare", request)
        if reply and not request.observe:
            self.expect_json("Prepare", request, reply.request)

    def prepare_resumed(self):
        whole = dump(self.sample.request)
        place = {"thread_id": self.thread_id, "target": self.target(), "request": whole}
        try:
            points = self.service.call("Prepare", **place).resume_points
        except grpc.RpcError:
            points = []  # An earlier damaged Capture can make a turn foreign.
        point = self.rng.choice(points) if points else pb.ResumePoint(token=b"none")
        token = point.token if self.rng.random() < 0.8 else mutated_bytes(self.rng, point.token)
        place["request"] = mutated_bytes(self.rng, whole[point.request_offset :])
        self.send("Prepare", pb.PrepareRequest(**place, resume=token))

    def capture(self):
        if self.rng.random() < 0.5:
            answer = {"response": self.damaged(self.sample.response)}
        else:
            answer = {"events": mutated_events(self.rng, self.sample.events, self.wire)}
        receipt = self.rng.choice([self.sample.receipt, b""])
        flags = {"receipt": receipt, "return_events": self.rng.random() < 0.5}
        request = pb.CaptureRequest(**self.place(), **answer, **flags)
        reply = self.send("Capture", request)
        if reply and reply.response:
            self.expect_json("Capture", request, reply.response, *reply.events)
            with suppress(KeyError, TypeError, AttributeError, ValueError):  # No answer in it.
                self.prepare(dump(replayed(self.wire, parse(reply.response))))

    def forge_receipt(self):
        receipt = mutated_bytes(self.rng, self.sample.receipt)
        if receipt in (b"", self.sample.receipt):
            receipt = self.rng.randbytes(self.rng.randint(1, 200))
        place = self.place() | {"receipt": receipt}
        method, request = self.rng.choice(
            [
                ("Capture", pb.CaptureRequest(**place, response=dump(self.sample.response))),
                ("Recover", pb.RecoverRequest(**place, http_status=400, error_body=b"{}")),
            ]
        )
        if self.send(method, request) is not None:
            self.faults.append(
                Fault("a forged receipt passed", method, request.SerializeToString())
            )

    def recover(self):
        error = {
            "error": {"message": self.sample.provider.rejection, "input": self.sample.response}
        }
        status = self.rng.choice([400, 400, 400, 200, 404, 422, 500, 0, -1, 2**31 - 1])
        fields = {"receipt": self.sample.receipt, "error_body": self.damaged(error)}
        request = pb.RecoverRequest(**self.place(), **fields, http_status=status)
        reply = self.send("Recover", request)
        if reply and PAYLOAD.search(str(reply)):
            self.faults.append(Fault("the advice quotes", "Recover", request.SerializeToString()))

    def route(self):
        others = self.rng.sample(PROVIDERS, self.rng.randrange(3))
        candidates = [self.target(provider) for provider in (self.sample.provider, *others)]
        body = self.damaged(self.sample.request)
        self.send(
            "Route", pb.RouteRequest(thread_id=self.thread_id, request=body, candidates=candidates)
        )

    def correct(self):
        arguments = self.damaged({"a": [CANARY]}) if self.rng.random() < 0.3 else b""
        fields = {"response": self.damaged(self.sample.response), "arguments": arguments}
        kind = self.rng.randint(1, 3)
        request = pb.CorrectRequest(wire=self.target().wire, kind=kind, message=CANARY, **fields)
        if reply := self.send("Correct", request):
            self.expect_json("Correct", request, *reply.items)

    def redact(self):
        value = self.rng.choice([self.sample.request, self.sample.response, self.sample.events])
        if self.rng.random() < 0.3:
            value = {"log": self.damaged(value).decode(errors="replace")}
        request = pb.RedactRequest(json=self.damaged(value))
        if reply := self.send("Redact", request):
            self.expect_json("Redact", request, reply.json)

    def damage_message(self):
        """Any method, with a wrong field of the message itself, or with broken protobuf."""
        rng, sample, place = self.rng, self.sample, self.place()
        request, response = dump(sample.request), dump(sample.response)
        message = rng.choice(
            [
                pb.PrepareRequest(**place, request=request, client_report={"lost_captures": 1}),
                pb.CaptureRequest(**place, response=response, receipt=sample.receipt),
                pb.RecoverRequest(**place, receipt=sample.receipt, http_status=400),
                pb.RouteRequest(
                    thread_id=self.thread_id, request=request, candidates=[self.target()]
                ),
                pb.CorrectRequest(wire=self.target().wire, response=response, kind=1, message="a"),
                pb.InspectThreadRequest(thread_id=self.thread_id),
                pb.DeleteThreadRequest(thread_id=f"{self.thread_id}-other"),
                pb.RedactRequest(json=response),
                pb.CheckTokenRequest(),
            ]
        )
        method = message.DESCRIPTOR.name.removesuffix("Request")
        if rng.random() < 0.3 or not message.DESCRIPTOR.fields:
            self.send(method, mutated_bytes(rng, message.SerializeToString()))
        else:
            _damage_field(rng, message)
            self.send(method, message)

    CALLS = (
        *[prepare] * 5,
        *[capture] * 6,
        *[damage_message] * 3,
        prepare_resumed,
        forge_receipt,
        recover,
        route,
        correct,
        redact,
    )


def _damage_field(rng, message):
    field = rng.choice(list(message.DESCRIPTOR.fields))
    value = getattr(message, field.name)
    if rng.random() < 0.15:
        message.ClearField(field.name)
    elif field.is_repeated:
        value.extend(list(value) * 70 or [b""])
    elif isinstance(value, Message):
        _damage_field(rng, value)
    elif isinstance(value, str):
        odd = rng.choice([*ODD_NAMES, rng.choice(mutations.WORDS)])
        setattr(message, field.name, rng.choice([odd, value + odd, odd + value]))
    elif isinstance(value, bytes):
        setattr(message, field.name, mutated_bytes(rng, value))
    else:
        setattr(message, field.name, type(value)(rng.choice([0, 1, 2, 3, 4, 5, 99, 2**31 - 1])))


def main(calls, seed="soak"):
    with Service("--log-level", "debug") as service:
        campaign = Campaign(service, seed).run(int(calls))
    for (method, result), count in sorted(campaign.counts.items()):
        print(f"{method:14}{result:22}{count:7}")
    shortest = sorted(campaign.faults, key=lambda fault: -len(fault.request))
    for fault in {(fault.kind, fault.method): fault for fault in shortest}.values():
        print(fault)
    print(f"{campaign.counts.total():,} calls, {len(campaign.faults)} faults")
    return bool(campaign.faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
