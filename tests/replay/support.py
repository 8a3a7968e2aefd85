"""A thread on the real service, spoken to in the terms of `tests.support.conversations`."""

import json
from contextlib import contextmanager

import grpc
import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.support.conversations import EACH_WIRE, Answer, answer, call, result
from tests.support.service import error_info, outcomes

RESTORED = "restored"
FIRST = answer(1, "Let me look.", call(1))
LOOP = ("Go.", FIRST, result(call(1)))


def on(*providers):
    return pytest.mark.parametrize("provider", providers, ids=str)


def cases(names, table):
    """Parametrize from a table whose keys name the cases."""
    return pytest.mark.parametrize(names, table.values(), ids=table.keys())


def either(name):
    return pytest.mark.parametrize(name, [False, True], ids=[f"not_{name}", name])


on_each_wire = on(*EACH_WIRE)


def word(enum, number):
    """`VERDICT_GIVE_UP` becomes "give_up"."""
    prefix = enum.Name(0).removesuffix("UNSPECIFIED")
    return enum.Name(number).removeprefix(prefix).lower()


def bare(*history):
    return [each.bare if isinstance(each, Answer) else each for each in history]


def items_of(response):
    """The history items in an answer of any wire."""
    match json.loads(response):
        case {"output": {"message": item}} | {"choices": [{"message": item}]}:
            return [item]
        case {"candidates": [{"content": item}]}:
            return [item]
        case {"output": items}:
            return items
        case {"role": role, "content": content}:
            return [{"role": role, "content": content}]


def fallback(provider, reason):
    """The outcome of a turn with readable reasoning that `provider` cannot be sent."""
    return f"{'dropped' if 'claude' in provider.model else 'demoted'}: {reason}"


@contextmanager
def refused(reason, code=grpc.StatusCode.INVALID_ARGUMENT):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert (caught.value.code(), error_info(caught.value).reason) == (code, reason)


class Prepared:
    def __init__(self, provider, reply):
        self.provider = provider
        self.reply = reply
        self.receipt = reply.receipt
        self.body = json.loads(reply.request)
        self.items = self.body.get(provider.history_key)
        self.outcomes = [": ".join(filter(None, pair)) for pair in outcomes(reply)]
        self.repairs = [word(pb.RepairKind, repair.kind) for repair in reply.repairs]

    def __contains__(self, text):
        return self.count(text) > 0

    def __repr__(self):
        return f"{self.outcomes} {self.repairs} {self.items}"

    def count(self, text):
        return json.dumps(self.body).count(text)

    def is_(self, *history):
        """Whether exactly this history would be sent. If not, fail and show both."""
        wanted = self.provider.items(*history)
        assert self.items == wanted, f"\n  sent {self.items}\nwanted {wanted}"
        return True

    def lacks(self, *answers):
        """Whether no state of these answers would be sent, in any form."""
        return not any(each.blob in self or each.thought in self for each in answers)

    @property
    def spoken(self):
        """The assistant's public text."""
        texts = []
        for item in self.items:
            content = item.get("content") or item.get("parts") or []
            if item.get("role") in ("assistant", "model"):
                parts = [{"text": content}] if isinstance(content, str) else content
                texts += [part.get("text", "") for part in parts if not part.get("thought")]
        return "".join(texts)


class Thread:
    def __init__(self, service, thread_id):
        self.service = service
        self.id = thread_id

    def prepare(self, provider, *history, **options):
        return self.prepare_body(provider, provider.request(*history), **options)

    def prepare_body(self, provider, body, **options):
        return Prepared(provider, self.service.prepare(self.id, provider.target, body, **options))

    def capture(self, provider, answer, *, streamed=False, **options):
        """`answer` is an `Answer`, a response body or a list of events."""
        if isinstance(answer, Answer):
            answer = provider.events(answer) if streamed else provider.response(answer)
        given = {"events" if isinstance(answer, list) else "response": answer}
        return self.service.capture(self.id, provider.target, **given, **options)

    def step(self, provider, history, answer, *, receipts=True, streamed=False, **fields):
        """Prepare `history` without its state, and capture `answer`."""
        receipt = b""
        if receipts:
            body = provider.request(*bare(*history), **fields)
            receipt = self.prepare_body(provider, body).receipt
        return self.capture(provider, answer, receipt=receipt, streamed=streamed)

    def play(self, provider, *history, **options):
        """Take one step for each answer in `history`, and return the history."""
        for place, each in enumerate(history):
            if isinstance(each, Answer):
                self.step(provider, history[:place], each, **options)
        return history

    def recover(self, prepared, error, status=400):
        """Return the verdict. A string is the message of a typical error body."""
        if isinstance(error, str):
            error = {"error": {"type": "invalid_request_error", "message": error}}
        target = prepared.provider.target
        reply = self.service.recover(self.id, target, prepared.receipt, status, error)
        return word(pb.Verdict, reply.verdict)

    def inspect(self, **options):
        return self.service.inspect(self.id, **options)
