"""`prepare` sends only what is new, and nobody can tell from its result."""

import random

import pytest

from replaystate_client import Client
from replaystate_client._resume import Key, Memory, Point, Step
from tests.support.conversations import (
    BINDING_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    EACH_WIRE,
    GEMINI,
    answer,
    call,
    result,
)
from tests.support.service import encode

BRIEF = {"type": "text", "text": "Be brief."}
PROVIDERS = [*EACH_WIRE, BINDING_CLAUDE, DEEPSEEK]
REJECTIONS = b"invalid_encrypted_content", b"Invalid `signature` in `thinking` block"


def resumes(service):
    return [service.metric("replaystate_resumes_total", result=each) for each in ("hit", "miss")]


def visible(prepared):
    """`is_new` and the receipt depend on when a call is made, not on how."""
    outcomes = [(o.action, o.reason, o.item_index, o.was_missing) for o in prepared.outcomes]
    return prepared.request, outcomes, [(r.kind, r.item_index) for r in prepared.repairs]


class Walk:
    """An application that does everything to its history that applications do."""

    def __init__(self, seed, provider, client, reference, thread_id):
        self.random = random.Random(seed)
        self.provider = self.home = provider
        self.client, self.reference, self.thread_id = client, reference, thread_id
        self.steps = [["Begin."]]
        self.fields, self.options, self.late = {}, {}, []
        self.count = 0

    def check(self):
        history = [item for step in self.steps for item in step]
        request = encode(self.provider.request(*history, **self.fields))
        target = self.provider.target
        self.prepared = self.client.prepare(self.thread_id, target, request, **self.options)
        plain = self.reference.prepare(self.thread_id, target, request, **self.options)
        assert visible(self.prepared) == visible(plain)

    def move(self):
        moves = [self.edit, self.trim, self.rewind, self.recover, self.delete, self.reconfigure]
        self.random.choice([self.answer] * 12 + moves + [self.capture_late, self.switch])()
        self.check()

    def answer(self):
        self.count += 1
        made = call(self.count) if self.random.random() < 0.6 else None
        given = answer(self.count, made or self.random.choice(["Done.", f"Für {self.count} ✓"]))
        self.late.append((self.provider, given, self.prepared.receipt))
        if self.random.random() < 0.85:
            self.capture_late()
        kept = self.random.choice([given, given.bare, given.plain])
        self.steps.append([kept, result(made) if made else "Go on."])

    def capture_late(self):
        if self.late:
            provider, given, receipt = self.late.pop()
            body = encode(provider.response(given))
            self.client.capture(self.thread_id, provider.target, body, receipt=receipt)

    def edit(self):
        step = self.random.choice(self.steps)
        step[-1] = "Begun." if isinstance(step[-1], str) else result(step[-1].call, "Found IT.")

    def trim(self):
        del self.steps[1:2]

    def rewind(self):
        del self.steps[self.random.randint(1, len(self.steps)) :]

    def recover(self):
        gemini = self.provider.wire == GEMINI.wire
        self.reference.recover(
            self.thread_id,
            self.provider.target,
            self.prepared.receipt,
            400,
            b"Corrupted thought signature" if gemini else self.random.choice(REJECTIONS),
        )

    def delete(self):
        self.reference.delete_thread(self.thread_id)  # Behind the client's back.
        self.late.clear()

    def reconfigure(self):
        self.fields = self.random.choice([{}, {"temperature": 1.0}, {"system": [BRIEF]}])
        self.options = {self.random.choice(["keep_unknown_state", "observe", "never_demote"]): True}

    def switch(self):
        self.provider = self.random.choice([self.home, self.home.but(account="other"), CLAUDE])


@pytest.mark.parametrize("provider", PROVIDERS, ids=str)
def test_resuming_is_identical_to_the_plain_call(pair, provider, thread_id):
    # The reference is another replica, so that its calls leave no resume points for the client.
    near, reference = pair
    hits, _ = resumes(near)
    with Client(near.address, token=near.token) as client:
        for seed in range(3):
            walk = Walk(f"{provider}{seed}", provider, client, reference, f"{thread_id}-{seed}")
            walk.check()
            for _ in range(35):
                walk.move()
    assert resumes(near)[0] - hits > 35


def test_a_restart_costs_one_miss(pair, thread_id):
    near, reference = pair
    with Client(near.address, token=near.token) as client:
        walk = Walk(0, CLAUDE, client, reference, thread_id)
        walk.check()
        for step in range(6):
            if step == 3:
                near.restart()
            walk.answer()
            walk.check()
    assert resumes(near) == [2, 1]


def test_resuming_can_be_turned_off(service, thread_id):
    before = resumes(service)
    with Client(service.address, token=service.token, resume_bytes=0) as client:
        for _ in range(2):
            client.prepare(thread_id, CLAUDE.target, encode(CLAUDE.request("A", answer(1), "B")))
    assert resumes(service) == before


def test_memory_keeps_the_most_recent_steps_that_fit():
    step = Step(b"r" * 5000, b"p" * 5000, [Point(b"token", 1, 1)])
    memory = Memory(3 * step.size)

    def kept():
        return "".join(name for name in "abcde" if memory.get(Key(name, b"")))

    for name in "abcad":
        memory.put(Key(name, b""), step)
    assert kept() == "acd"
    memory.put(Key("e", b""), Step(b"r" * 50_000, b"", step.points))
    memory.forget("c")
    assert kept() == "ad"
