"""Resuming is only a short cut: a warm thread, a resume token and a cold thread agree."""

import json
import os
import random

import pytest

from replaystate.replay import Target
from replaystate.replay.folding import fold
from tests.replay.invariants.backends import Core, Remote
from tests.replay.invariants.providers import WIRES
from tests.replay.invariants.story import Story
from tests.replay.support import LOOP, bare
from tests.support.conversations import CLAUDE, LITELLM_GEMINI, OPENAI, answer
from tests.support.service import encode

STORIES = int(os.environ.get("STORIES", 20))


def facts(reply):
    outcomes = [(o.action, o.reason, o.item_index, o.is_new, o.was_missing) for o in reply.outcomes]
    return outcomes, [(repair.kind, repair.item_index) for repair in reply.repairs]


class Resuming:
    """A client that sends only the end of a request where it can, from any point that it has."""

    def __init__(self, backend, seed):
        self.backend, self.rng = backend, random.Random(seed)
        self.earlier = []
        self.resumed = 0

    def prepare(self, provider, request, **options):
        usable = [
            (point, prepared)
            for key, given, prepared, points in self.earlier[-3:]
            for point in points
            if key == (provider, options) and request.startswith(given[: point.request_offset])
        ]
        reply = None
        if usable:
            point, earlier = self.rng.choice(usable[-4:])
            rest = request[point.request_offset :]
            reply = self.backend.prepare(provider, rest, resume=point.token, **options)
        if reply and not getattr(reply, "resume_missed", False):
            reply.request = earlier[: point.prepared_offset] + reply.request
            self.resumed += 1
        else:
            reply = self.backend.prepare(provider, request, **options)
        self.earlier.append(((provider, options), request, reply.request, reply.resume_points))
        return reply


class Compared:
    """Plays one story on several threads, each with its own receipts, and compares the replies.

    The first is the reference, which starts cold for each Prepare.
    """

    def __init__(self, warm, resuming, seed):
        self.reference, self.resuming = Core(), Resuming(resuming, seed)
        self.backends = [self.reference, warm, resuming]
        self.receipts = {b"": [b""] * len(self.backends)}

    def prepare(self, provider, request, **options):
        self.reference.forget_prefixes()
        ways = self.reference, self.backends[1], self.resuming
        cold, *others = replies = [way.prepare(provider, request, **options) for way in ways]
        for name, reply in zip(("warm", "resumed"), others, strict=True):
            assert reply.request == cold.request, name
            assert facts(reply) == facts(cold), name
        self.receipts[cold.receipt] = [reply.receipt for reply in replies]
        return cold

    def capture(self, provider, receipt, *answer, **stream):
        for backend, own in zip(self.backends, self.receipts[receipt], strict=True):
            backend.capture(provider, own, *answer, **stream)

    def recover(self, provider, receipt, error):
        pairs = zip(self.backends, self.receipts[receipt], strict=True)
        [verdict] = {int(backend.recover(provider, own, error)) for backend, own in pairs}
        return verdict


def resumptions(new_backend, wire, seed, length):
    backend = Compared(new_backend(), new_backend(), seed)
    story = Story(backend, wire, seed)
    story.options["observe"] = seed % 7 == 6
    rng = random.Random(seed)
    for step in story.play(length):
        if rng.random() < 0.3:
            # A request that ends anywhere, as inside a split turn, and then the whole one again.
            items = [item for items in step.items for item in items]
            cut = step.body_of(items[: rng.randint(1, len(items))])
            for request in (cut, step.request):
                backend.prepare(step.provider, request, **step.options)
    return backend.resuming.resumed


@pytest.mark.parametrize("wire", WIRES)
def test_in_the_core(wire):
    assert sum(resumptions(Core, wire, seed, 14) for seed in range(STORIES)) > 3 * STORIES


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize(("limit", "size"), [("_STRETCH_SEGMENTS", 2), ("_STRETCH_BYTES", 2000)])
def test_wherever_the_folds_stretches_end(monkeypatch, wire, limit, size):
    monkeypatch.setattr(fold, limit, size)
    assert sum(resumptions(Core, wire, seed, 14) for seed in range(STORIES // 5))


@pytest.mark.parametrize("wire", WIRES)
def test_through_grpc(service, wire):
    seeds = range(-STORIES // 5, 0)
    assert sum(resumptions(lambda: Remote(service), wire, seed, 10) for seed in seeds) > len(seeds)


def test_what_follows_the_history_may_change_or_repeat(service):
    backend = Compared(Remote(service), Remote(service), 0)
    tails = [{}, {}, {"include": []}, {"include": []}, {"store": False}, {"user": "é"}, {}, {}]
    history = []
    provider = Target("openai_responses", OPENAI.url, model=OPENAI.model)
    for number, tail in enumerate(tails):
        history.append(f"Question {number}")
        request = encode({"model": OPENAI.model, "input": OPENAI.items(*history)} | tail)
        prepared = json.loads(backend.prepare(provider, request).request)
        asked = None if "store" in tail else ["reasoning.encrypted_content"]
        assert prepared.get("include") == asked
        history.append(answer(number).bare)
    assert backend.resuming.resumed >= 4


def resumes(thread, provider, history, added, meanwhile=lambda: None):
    thread.play(provider, *history)
    first = thread.prepare(provider, *bare(*history), keep_unknown_state=True)
    point = first.reply.resume_points[-1]
    meanwhile()
    rest = encode(provider.request(*bare(*history), added))[point.request_offset :]
    options = {"resume": point.token, "keep_unknown_state": True}
    return not thread.service.prepare(thread.id, provider.target, rest, **options).resume_missed


def test_a_message_after_the_results_of_signed_calls_resumes(thread):
    assert resumes(thread, LITELLM_GEMINI, LOOP, "And also.")


def test_routes_candidates_do_not_crowd_out_the_agents_own_prefix(thread):
    def route():
        candidates = [CLAUDE.but(account=str(number)).target for number in range(20)]
        request = encode(CLAUDE.request(*LOOP))
        thread.service.call("Route", thread_id=thread.id, request=request, candidates=candidates)

    assert resumes(thread, CLAUDE, LOOP, "And also.", route)
