"""Each stand-in accepts, ignores and rejects what its provider does. No service takes part."""

from dataclasses import dataclass, replace

import pytest

from replaystate.standins import Call, Reply
from tests.simulation.history import MODELS, Results, User
from tests.simulation.providers import Providers
from tests.simulation.writing import write
from tests.support.service import encode

GPT, GPT_MINI, GPT_6, _, DEEPSEEK, DEEPSEEK_CHAT, _ = MODELS[:7]
SONNET, OPUS, FABLE, GEMINI, FLASH, BEDROCK_OPUS, BEDROCK_GPT, OSS, R1 = MODELS[7:]


@dataclass
class Replay:
    """The request after three tool calls, which a row may change."""

    model: object
    history: list
    system: str = "Be brief."
    account: str = "first"
    edit_body: object = None


def unchanged(replay):
    pass


def setting(**fields):
    return lambda replay: vars(replay).update(fields)


def turns(*places, **fields):
    def change(replay):
        for at in places:
            replay.history[at] = replace(replay.history[at], **fields)

    return change


def first_state(**fields):
    return lambda replay: turns(1, answer=replace(replay.history[1].answer, **fields))(replay)


def body(edit):
    return setting(edit_body=edit)


def edited_question(replay):
    replay.history[0] = User("Something else.")


def closed_and_stateless(replay):
    stateless(replay)
    replay.history.append(User("Thanks."))


def manual_and_stateless(replay):
    stateless(replay)
    replay.edit_body = lambda request: request.update(thinking={"type": "enabled"})


def gap(replay):
    turns(3, keeps_state=False)(replay)


def sentinels(replay):
    for at in TURNS:
        answer = replace(replay.history[at].answer, token="skip_thought_signature_validator")
        turns(at, answer=answer)(replay)


TURNS = (1, 3, 5)
stateless = turns(*TURNS, keeps_state=False)
other_account = setting(account="second")
new_system = setting(system="Be thorough.")
forged = first_state(token="Zm9yZ2Vk")

ACCEPTED, WITHHELD = ["accepted"] * 3, ["withheld"] * 3
BOUND = "bound to a different conversation"
# A string is part of the rejection. A list has each turn's fate, or the reason it was ignored.
ROWS = [
    *((model, unchanged, ACCEPTED) for model in MODELS if model is not R1),
    (GPT, stateless, WITHHELD),
    (GPT, other_account, "could not be verified"),
    (GPT, forged, "could not be verified"),
    (GPT, first_state(id="other"), "item_id did not match"),
    (GPT, turns(1, ciphertext=False), "Items are not persisted"),
    (GPT, body(lambda request: request["input"].pop(1)), "required 'reasoning' item"),
    (GPT, body(lambda request: request["input"][2].pop("id")), "required following item"),
    (GPT, body(lambda request: request["input"][1].update(content=[{}])), "maximum length 0"),
    (GPT, body(lambda request: request["input"].pop()), "have no results"),
    (GPT, setting(model=GPT_MINI), ["model_mismatch"] * 3),
    (GPT, setting(model=GPT_6), ["model_mismatch"] * 3),
    (GPT, edited_question, ACCEPTED),
    (GPT, turns(1, text="Edited."), "required following item"),
    (GPT_MINI, setting(model=GPT), ACCEPTED),
    (GPT_6, edited_question, ["prefix_mismatch"] * 3),
    (GPT_6, new_system, ACCEPTED),
    (GPT_6, body(lambda request: request.update(safety_identifier="a")), ["end_user_mismatch"] * 3),
    (DEEPSEEK, stateless, "must be passed back"),
    (DEEPSEEK_CHAT, closed_and_stateless, "must be passed back"),
    (DEEPSEEK_CHAT, first_state(reasoning=""), "must be passed back"),
    (DEEPSEEK_CHAT, first_state(reasoning=" "), ["withheld", "accepted", "accepted"]),
    (DEEPSEEK_CHAT, body(lambda request: request.pop("tools")), ["no_tools"] * 3),
    (SONNET, stateless, WITHHELD),
    (SONNET, manual_and_stateless, "Expected `thinking` or `redacted_thinking`"),
    (SONNET, forged, "Invalid `signature`"),
    (SONNET, first_state(reasoning="Edited."), "cannot be modified"),
    (SONNET, edited_question, ACCEPTED),
    (SONNET, turns(1, text="Edited."), ["tolerated", "accepted", "accepted"]),
    (SONNET, other_account, ["tolerated"] * 3),
    (SONNET, setting(model=FABLE), ACCEPTED),
    (OPUS, setting(model=SONNET), ["model_binding_mismatch"] * 3),
    (FABLE, other_account, ["organization_binding_mismatch"] * 3),
    (FABLE, edited_question, BOUND),
    (FABLE, new_system, BOUND),
    (FABLE, gap, BOUND),
    (FABLE, turns(1, keeps_state=False), ["withheld", "accepted", "accepted"]),
    (FABLE, turns(5, keeps_state=False), ["accepted", "accepted", "withheld"]),
    (GEMINI, stateless, "missing a thought_signature"),
    (GEMINI, closed_and_stateless, WITHHELD),
    (GEMINI, sentinels, WITHHELD),
    (GEMINI, other_account, "Corrupted thought signature"),
    (GEMINI, forged, "Corrupted thought signature"),
    (GEMINI, setting(model=FLASH), ["model_mismatch"] * 3),
    (BEDROCK_OPUS, new_system, BOUND),
    (BEDROCK_OPUS, setting(model=OSS), "doesn't support the reasoningContent"),
    (BEDROCK_GPT, other_account, "different account or model"),
    (BEDROCK_GPT, stateless, WITHHELD),
    (BEDROCK_GPT, setting(model=OSS), "doesn't support the reasoningContent"),
    (OSS, setting(model=BEDROCK_GPT), "doesn't support the reasoningContent"),
    (OSS, setting(model=R1), "cannot contain reasoning content"),
]


@pytest.fixture(scope="module")
def providers():
    with Providers() as running:
        yield running


def send(providers, replay, reply):
    path, request = write(replay.model, replay.system, replay.history)
    if replay.edit_body:
        replay.edit_body(request)
    return providers.post(replay.model.site, replay.account, path, encode(request), reply)


@pytest.mark.parametrize(
    ("model", "change", "expected"), ROWS, ids=lambda value: getattr(value, "name", "")
)
def test_rule(providers, request, model, change, expected):
    replay = Replay(model, [User("Find the page.")])
    for page in TURNS:
        reply = Reply(calls=[Call("read", {"page": page, "for": request.node.name})])
        turn = send(providers, replay, reply).turn(model, reply, keeps_state=True)
        replay.history += [turn, Results(turn.calls, "Read.")]
    change(replay)
    received = send(providers, replay, Reply())
    if isinstance(expected, str):
        assert received.status == (404 if "persisted" in expected else 400)
        assert expected in received.body.decode()
    else:
        assert received.status == 200
        assert [found.reason or found.fate for found in received.exchange.findings] == expected


@pytest.mark.parametrize(("keeps_state", "fate"), [(True, "tolerated"), (False, "foregone")])
def test_another_vendors_plain_text_is_counted_apart(providers, keeps_state, fate):
    replay = Replay(R1, [User("Hello.")])
    turn = send(providers, replay, Reply(calls=[])).turn(R1, Reply(), keeps_state)
    replay = Replay(OSS, [*replay.history, turn, User("Again.")])
    assert send(providers, replay, Reply()).exchange.fates == [fate]


def test_a_look_alike_of_an_accepted_turn_is_not_withheld(providers):
    reply, replay = Reply(calls=[Call("poll")]), Replay(GEMINI, [User("Wait.")])
    turn = send(providers, replay, reply).turn(GEMINI, reply, keeps_state=True)
    for each in replace(turn, keeps_state=False), turn:
        replay.history += [each, Results(turn.calls, "Busy."), User("Again.")]
    assert send(providers, replay, Reply()).exchange.fates == ["accepted"]
