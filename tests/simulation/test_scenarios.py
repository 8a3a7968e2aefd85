"""Two fixed stories, told to every stand-in through the real service."""

import json
from typing import NamedTuple

import pytest

from replaystate.standins import Call, Fate, Reply
from tests.simulation.history import MODELS, Results, User, Verbatim
from tests.simulation.providers import Providers
from tests.simulation.writing import write
from tests.support.service import Service, outcomes, target

READERS = [model for model in MODELS if "deepseek.r1" not in model.name]
KINDS = ["COMMENT", "RETURN", "CUSTOM"]
PLACEHOLDER_ITEM = {
    "type": "reasoning",
    "summary": [],
    "content": [{"type": "reasoning_text", "text": " "}],
}
HISTORY_KEYS = ("input", "messages", "contents")


class Sent(NamedTuple):
    items: list
    outcomes: list
    findings: list
    response: bytes


@pytest.fixture(scope="module")
def providers():
    with Providers() as running:
        yield running


class Thread:
    """A client that keeps no state, and whose every request must be accepted."""

    def __init__(self, service, providers, thread_id):
        self.history = [User("Find the page.")]
        self._service, self._providers, self._id = service, providers, thread_id

    def ask(self, model, reply):
        declared = target(model.wire, self._providers.standins[model.site].url, model.name)
        path, body = write(model, "Be brief.", self.history)
        prepared = self._service.prepare(self._id, declared, body)
        received = self._providers.post(model.site, self._id, path, prepared.request, reply)
        assert received.exchange.rejection is None, model
        self._service.capture(self._id, declared, received.body, receipt=prepared.receipt)
        self.history.append(turn := received.turn(model, reply, keeps_state=False))
        if turn.calls:
            self.history.append(Results(turn.calls, "Found."))
        [items] = filter(None, map(received.exchange.body.get, HISTORY_KEYS))
        return Sent(items, outcomes(prepared), received.exchange.findings, received.body)


@pytest.mark.parametrize("home", READERS, ids=lambda model: f"{model.wire}-{model.name}")
def test_switching_away_and_back_restores_the_original_state(service, providers, thread_id, home):
    thread = Thread(service, providers, thread_id)
    thread.ask(home, Reply(calls=[Call("search"), Call("read")]))
    before = thread.ask(home, Reply(calls=[Call("poll")]))
    own = [(Fate.ACCEPTED, turn.answer) for turn in thread.history[1::2]]

    for away in {model.site: model for model in READERS if model.site != home.site}.values():
        sent = thread.ask(away, Reply(calls=[Call("search", {"at": away.site})]))
        assert sent.findings == []

    back = thread.ask(home, Reply())
    assert [(finding.fate, finding.answer) for finding in back.findings] == own
    assert back.items[: len(before.items)] == before.items


def test_a_correction_follows_the_models_own_items_across_a_restart(providers):
    with Service() as service:
        cases = [(model, kind) for model in READERS for kind in KINDS]
        threads = [Thread(service, providers, f"case-{n}") for n in range(len(cases))]
        corrections = [_correct(service, t, *case) for t, case in zip(threads, cases, strict=True)]
        service.restart()
        for thread, (model, _), added in zip(threads, cases, corrections, strict=True):
            answer = thread.history[1].answer
            sent = thread.ask(model, Reply(calls=[Call("read")]))
            assert sent.outcomes == [("restored", None)]
            assert [(f.fate, f.answer) for f in sent.findings] == [(Fate.ACCEPTED, answer)]
            items = _without_fillers(sent.items)
            own, synthetic = map(json.dumps, (items[: -len(added)], items[-len(added) :]))
            assert answer.token in own and answer.token not in synthetic, model
            assert answer.text in own, model
            if model.wire not in ("gemini", "openai_chat"):  # There, state is a field of the text.
                assert own.index(answer.token) < own.index(answer.text), model
            assert items[-len(added) :] == added, model
            assert sent.items[-2] != PLACEHOLDER_ITEM, "it parts the call from its result"

            thread.history.append(User("Go on."))
            assert [f.fate for f in thread.ask(model, Reply()).findings] == [Fate.ACCEPTED] * 2


def _correct(service, thread, model, kind):
    response = thread.ask(model, Reply(calls=[])).response
    corrected = service.call(
        "Correct",
        wire=f"WIRE_{model.wire.upper()}",
        response=response,
        kind=f"CORRECTION_KIND_{kind}",
        message="Call a tool.",
    )
    items = list(map(json.loads, corrected.items))
    thread.history.append(Verbatim(tuple(items)))
    return items


def _without_fillers(items):
    """DeepSeek's placeholder and Gemini's sentinel are required, and are no reasoning."""
    text = json.dumps([item for item in items if item != PLACEHOLDER_ITEM])
    text = text.replace(', "reasoning_content": " "', "")
    return json.loads(text.replace(', "thoughtSignature": "skip_thought_signature_validator"', ""))
