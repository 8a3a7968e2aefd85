"""A malformed request is the client's fault, and an error in a stand-in is not."""

import copy
import json

import pytest

from replaystate.standins import Call, Reply
from replaystate.standins.claude import Claude
from replaystate.standins.exchange import Desk, Exchange
from tests.simulation.history import MODELS, Results, User
from tests.simulation.providers import Received
from tests.simulation.writing import write

SONNET = MODELS[7]
SCHEMA = {"type": "object", "properties": {"page": {"enum": [1]}}}
OPTIONS = {
    "reasoning": {"context": "all_turns"},
    "include": ["reasoning.encrypted_content"],
    "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
}


def post(desk, path, body):
    exchange = Exchange(path, {"x-api-key": "acme"}, json.dumps(body).encode())
    desk.handle(exchange, "POST")
    return exchange


def tool_loop(desk, model):
    reply, history = Reply(text="Looking.", calls=[Call("read")]), [User("Go.")]
    desk.replies.append(reply)
    exchange = post(desk, *write(model, "Be brief.", history))
    turn = Received(200, None, [], exchange).turn(model, reply, keeps_state=True)
    path, body = write(model, "Be brief.", [*history, turn, Results(turn.calls, "Read.")])
    if model is MODELS[0]:
        compacted = desk.handle(
            Exchange(f"{path}/compact", exchange.headers, exchange.raw), "POST"
        ).closing[0]
        body |= OPTIONS | {"input": json.loads(compacted)["output"] + body["input"]}
    return path, body


def damaged(value):
    """Copies in which one value is missing or of another type."""
    yield from (None, 7, "x", [7], {"x": 7})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            changed = copy.copy(value)
            for child in damaged(value[key]):
                changed[key] = child
                yield changed
            del changed[key]
            yield changed


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_a_damaged_request_gets_an_answer(model):
    desk = Desk(seed=0, rejects_in_stream=False)
    path, body = tool_loop(desk, model)
    statuses = {post(desk, path, each).status for each in damaged(body)}
    assert statuses - {404} == {200, 400}


@pytest.mark.parametrize("method", ["weigh", "check", "mint", "report"])
def test_a_fault_of_the_stand_in_is_no_rejection(monkeypatch, method):
    desk = Desk(seed=0, rejects_in_stream=False)
    request = tool_loop(desk, SONNET)
    monkeypatch.setattr(Claude, method, lambda *_: {}["its own fault"])
    with pytest.raises(KeyError, match="its own fault"):
        post(desk, *request)
