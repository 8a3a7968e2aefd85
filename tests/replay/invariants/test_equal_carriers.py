"""Answers that look alike: each gets its own state, or none."""

from dataclasses import replace

import pytest

from tests.replay.invariants.backends import Remote
from tests.replay.invariants.model import Call, Said, Style, User
from tests.replay.invariants.oracle import Oracle
from tests.replay.invariants.providers import WIRES, on_wire
from tests.replay.invariants.story import Story, minted
from tests.support.service import outcomes

BARE = Style(item_ids=False)
AMBIGUOUS = ("dropped", "ambiguous")
ANSWERS = {"text": ["Done."], "poll": [Call("call_0", "poll", {})]}


class Agent:
    """Gets the same answer every time, and keeps no state and no item ids."""

    def __init__(self, service, wire, parts):
        self.story, self.parts = Story(Remote(service), wire, "equal"), parts
        self.story.provider = next(p for p in on_wire(wire) if minted(p, 0, parts).blobs)
        self.story.options = {}

    def ask(self, *history):
        self.story.history = list(history)
        return self.story.ask()

    def said(self, turn=None):
        return Said(turn, self.parts, ["pending"] * isinstance(self.parts[0], Call), BARE)

    def answer(self, *history, captured=True, receipt=True):
        turn = minted(self.story.provider, self.story.unique(), self.parts)
        turn.step, turn.has_receipt = self.ask(*history), receipt
        self.story.turns.append(turn)
        if captured:
            self.story.capture(turn)
        return self.said(turn)

    def repeat(self, times):
        history = [User("Start.")]
        for _ in range(times):
            history += [self.answer(*history), User("Go on.")]
        return history

    def restored(self, *history):
        """For each assistant entry, the turn whose state it got."""
        oracle = Oracle(self.ask(*history))
        found = [oracle.restored(slot) for slot in oracle.slots if isinstance(slot.entry, Said)]
        assert all(len(turns) < 2 for turns in found)
        return [turns[0] if turns else None for turns in found]

    @property
    def outcomes(self):
        return outcomes(self.story.steps[-1].reply)


@pytest.fixture(params=[(w, a) for w in WIRES for a in ANSWERS], ids="-".join)
def agent(service, request):
    wire, answer = request.param
    return Agent(service, wire, ANSWERS[answer])


def turns_in(history):
    return [entry.turn for entry in history if isinstance(entry, Said)]


def test_each_repetition_gets_its_own_state(agent):
    history = agent.repeat(5)
    assert agent.restored(*history) == turns_in(history)


def test_branches_are_told_apart_by_what_precedes_them(agent):
    left, right = agent.answer(User("Left.")), agent.answer(User("Right."))
    assert agent.restored(User("Right."), agent.said()) == [right.turn]
    assert agent.restored(User("Left."), agent.said()) == [left.turn]


def test_with_nothing_to_tell_them_apart_neither_is_restored(agent):
    agent.answer(User("Left."))
    agent.answer(User("Right."))
    assert agent.restored(User("Elsewhere."), agent.said()) == [None]
    assert agent.outcomes == [AMBIGUOUS]


def test_links_carry_on_from_inline_state_after_a_trim(agent):
    history = agent.repeat(5)
    anchor = replace(history[5], style=replace(BARE, inline=True))
    assert agent.restored(User("Summary."), anchor, *history[6:]) == turns_in(history[5:])


def test_the_first_of_equal_answers_to_one_request_wins(agent):
    first, second = agent.answer(User("Start.")), agent.answer(User("Start."))
    assert agent.restored(User("Start."), second) == [first.turn]
    inline = replace(second, style=replace(BARE, inline=True))
    assert agent.restored(User("Start."), inline) == [second.turn]


def test_a_turn_matches_once_though_the_client_repeats_it(agent):
    history = agent.repeat(1)
    assert agent.restored(*history, agent.said()) == [history[1].turn, None]
    assert agent.outcomes[1:] == [AMBIGUOUS]


def test_a_missed_turn_does_not_take_the_state_of_a_later_one(agent):
    history = [User("Start."), agent.answer(User("Start."), captured=False), User("Go on.")]
    later = agent.answer(*history)
    assert agent.restored(*history, later) == [None, later.turn]
    assert agent.restored(User("Summary."), *history[1:], later) == [None, None]


def test_a_late_capture_finds_its_own_place(agent):
    missed = agent.answer(User("Start."), captured=False)
    history = [User("Start."), missed, User("Go on.")]
    history.append(agent.answer(*history))
    agent.story.capture(missed.turn)
    assert agent.restored(*history) == turns_in(history)


def test_a_turn_with_state_that_was_never_captured_is_not_its_look_alike(agent):
    agent.answer(User("Left."))
    missed = agent.answer(User("Right."), captured=False)
    assert agent.restored(User("Right."), replace(missed, style=replace(BARE, inline=True))) == [
        None
    ]
    assert [reason for _, reason in agent.outcomes] == ["unknown_state"]


def test_without_receipts_equal_answers_are_ambiguous(agent):
    history = [User("Start."), agent.answer(User("Start."), receipt=False), User("Go on.")]
    history.append(agent.answer(*history, receipt=False))
    assert agent.restored(*history) == [None, None]
    assert agent.outcomes == [AMBIGUOUS] * 2
