"""An agent that keeps no state in its history, and knows what each Prepare must return."""

import itertools
import json
import uuid

from tests.support.conversations import Answer, answer, call, result
from tests.support.service import encode, outcomes

REJECTION = {"error": {"message": "Invalid `signature` in `thinking` block"}}

_numbers = itertools.count(1)


def new_answer(*content):
    """An answer whose state no other has. The default content is a call of its own."""
    number = next(_numbers)
    return answer(number, *(content or [call(number)]))


def look_alike(other):
    """An answer with the public content and item ids of `other`, and state of its own."""
    return new_answer(other.text, *other.calls).but(number=other.number)


class Conversation:
    """`history` holds each turn as the provider gave it. Methods take the replica to call."""

    def __init__(self, provider, token=None, thread_id=None, *, resumes=False):
        self.provider = provider
        self.token = token
        self.thread_id = thread_id or f"thread-{uuid.uuid4()}"
        self.resumes = resumes
        self.history = ["Begin."]
        self.resume_hits = 0
        self._last_steps = {}

    @property
    def answers(self):
        return [each for each in self.history if isinstance(each, Answer)]

    @property
    def request(self):
        bare = (each.bare if isinstance(each, Answer) else each for each in self.history)
        return encode(self.provider.request(*bare))

    def add(self, reply):
        self.history += [reply, *([result(each) for each in reply.calls] or ["Go on."])]

    def step(self, replica, reply=None, *, streamed=False):
        reply = reply or new_answer()
        self.capture(replica, reply, self.check(replica).receipt, streamed=streamed)
        self.add(reply)

    def run(self, replica, steps):
        for _ in range(steps):
            self.step(replica)
        return self

    def capture(self, replica, reply, receipt=b"", *, streamed=False):
        provider = self.provider
        body = (
            {"events": provider.events(reply)}
            if streamed
            else {"response": provider.response(reply)}
        )
        replica.capture(self.thread_id, provider.target, receipt=receipt, token=self.token, **body)

    def recover(self, replica, receipt, error_body=REJECTION):
        target = self.provider.target
        return replica.recover(self.thread_id, target, receipt, 400, error_body, token=self.token)

    def route(self, replica):
        fields = {"request": self.request, "candidates": [self.provider.target]}
        return replica.call("Route", thread_id=self.thread_id, token=self.token, **fields)

    def delete(self, replica):
        replica.delete_thread(self.thread_id, token=self.token)

    def stored_turns(self, replica):
        return len(replica.inspect(self.thread_id, token=self.token).turns)

    def check(self, replica):
        """Prepare, and assert that every turn has its own state, once and in its place."""
        prepared = self.prepare(replica)
        assert outcomes(prepared) == [("restored", None)] * len(self.answers)
        assert self.items(prepared) == self.provider.items(*self.history)
        return prepared

    def check_forgotten(self, replica):
        """Prepare, and assert that no turn gets any state."""
        prepared = self.prepare(replica)
        assert outcomes(prepared) == []
        for each in self.answers:
            assert each.blob.encode() not in prepared.request
            assert each.thought.encode() not in prepared.request
        return prepared

    def items(self, prepared):
        return json.loads(prepared.request)[self.provider.history_key]

    def prepare(self, replica):
        """Return a reply that holds the whole request, also if only its end was sent."""
        request = self.request
        prepared = self._resume(replica, request) or self.send(replica, request)
        if self.resumes:
            self._last_steps[replica.address] = request, prepared
        return prepared

    def send(self, replica, request, **options):
        target = self.provider.target
        return replica.prepare(self.thread_id, target, request, token=self.token, **options)

    def _resume(self, replica, request):
        if replica.address not in self._last_steps:
            return None
        last_request, last = self._last_steps[replica.address]
        for point in reversed(last.resume_points):
            if request.startswith(last_request[: point.request_offset]):
                prepared = self.send(replica, request[point.request_offset :], resume=point.token)
                if prepared.resume_missed:
                    return None
                self.resume_hits += 1
                prepared.request = last.request[: point.prepared_offset] + prepared.request
                return prepared
        return None
