"""The six invariants, through real gRPC. `STORIES=200` in the environment runs more stories."""

import os
from collections import Counter
from functools import cache

import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.replay.invariants.backends import Remote
from tests.replay.invariants.properties import INVARIANTS
from tests.replay.invariants.providers import WIRES
from tests.replay.invariants.story import Story
from tests.support.service import Service, outcomes

STORIES = int(os.environ.get("STORIES", 30))
LENGTH = 8


@pytest.fixture(scope="module")
def verdicts(service):
    """Plays a wire's stories once, and checks every invariant at every step."""

    @cache
    def play(wire):
        judged, failures = Counter(), {}
        for seed in range(STORIES):
            story = Story(Remote(service), wire, seed)
            for step in story.play(LENGTH):
                for check in INVARIANTS:
                    try:
                        judged[check] += check(story, step)
                    except AssertionError as error:
                        error.add_note(f"seed {seed}, step {step.number}, {step.provider}")
                        error.add_note(f"given: {step.request}\nsent: {step.reply.request}")
                        failures.setdefault(check, error)
        return judged, failures

    return play


@pytest.mark.parametrize("invariant", INVARIANTS)
@pytest.mark.parametrize("wire", WIRES)
def test_invariant(verdicts, wire, invariant):
    judged, failures = verdicts(wire)
    if invariant in failures:
        raise failures[invariant]
    assert judged[invariant] >= STORIES, "the stories seldom put it to the test"


def played(backend, wire, seed):
    story = Story(backend, wire, seed)
    for _ in story.play(LENGTH):
        pass
    return story


def test_every_outcome_is_counted_in_the_metric(service):
    def counted():
        totals = Counter()
        for sample in service.samples("replaystate_turns_total"):
            action, reason = sample.labels["action"], sample.labels["reason"]
            key = sample.labels["wire"], action, None if action == "restored" else reason
            totals[key] += sample.value
        return totals

    before = counted()
    stories = [played(Remote(service), wire, seed) for wire in WIRES for seed in range(6)]
    steps = [step for story in stories for step in story.steps]
    replied = Counter((s.provider.wire, *outcome) for s in steps for outcome in outcomes(s.reply))
    assert len({reason for _, _, reason in replied}) > 5
    assert counted() - before == replied


def test_another_replica_and_a_restart_prepare_the_same_bytes(database_url):
    def prepared(server, story):
        story.backend.service = server
        replies = [step.sent_to(story.backend).reply for step in story.steps]
        return [(reply.request, reply.outcomes, reply.repairs) for reply in replies]

    with Service(database_url=database_url) as first:
        stories = [played(Remote(first), wire, seed) for wire in WIRES for seed in range(3)]
        expected = [prepared(first, story) for story in stories]
        with first.replica() as second:
            assert [prepared(second, story) for story in stories] == expected
        first.restart()
        assert [prepared(first, story) for story in stories] == expected
    actions = {o.action for replies in expected for _, found, _ in replies for o in found}
    assert actions >= {pb.ACTION_RESTORED, pb.ACTION_DEMOTED, pb.ACTION_DROPPED}
