"""Correct answers a model that wrote text where a tool call was required."""

import json
import re

import httpx2
import pytest

from replaystate.standins import Reply, StandIn
from tests.replay.support import RESTORED, cases, either, items_of, on, on_each_wire, refused
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    BINDING_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    EACH_WIRE,
    GEMINI,
    GLM,
    OPENAI,
    SENTINEL,
    Call,
    answer,
    call,
    present,
    result,
)
from tests.support.service import encode

TEXT = answer(1, 'It is "42".\n')
ERROR = "Call a tool instead."


def correct(service, provider, kind, reply=TEXT, **fields):
    fields = {"response": encode(provider.response(reply)), "message": ERROR} | fields
    made = service.call("Correct", wire=provider.wire, kind=f"CORRECTION_KIND_{kind}", **fields)
    return [json.loads(item) for item in made.items]


def call_id(items):
    (found,) = set(re.findall(r'"(rsfix[\w-]*)"', json.dumps(items)))
    return found


def with_parsed_arguments(value):
    def parse(fields):
        parsed = {"arguments": json.loads(fields["arguments"])} if "arguments" in fields else {}
        return present(**fields | parsed)

    return json.loads(json.dumps(value), object_hook=parse)


@on(OPENAI, DEEPSEEK, CLAUDE, BEDROCK_CLAUDE)
@cases(
    ("kind", "fields", "name", "arguments"),
    {
        "comment": ("COMMENT", {}, "comment", {"text": TEXT.text}),
        "return": ("RETURN", {}, "return", {"value": TEXT.text}),
        "named": ("RETURN", {"tool_name": "done", "arguments": b'{"n": 42}'}, "done", {"n": 42}),
    },
)
def test_a_synthetic_call_comes_with_its_result(service, provider, kind, fields, name, arguments):
    items = correct(service, provider, kind, **fields)
    made = Call(call_id(items), name, arguments)
    expected = provider.items(answer(0, made).plain, result(made, ERROR))
    assert with_parsed_arguments(items) == with_parsed_arguments(expected)
    assert len(made.id) <= 40


def test_a_synthetic_call_on_gemini(service):
    made, answered = (item["parts"][0] for item in correct(service, GEMINI, "COMMENT"))
    named = {"id": call_id(made), "name": "comment"}
    assert made == {"functionCall": named | {"args": {"text": TEXT.text}}}
    assert list(answered["functionResponse"].pop("response").values()) == [ERROR]
    assert answered == {"functionResponse": named}


@on_each_wire
def test_a_custom_correction_is_a_user_message(service, provider):
    (item,) = correct(service, provider, "CUSTOM")
    assert item["role"] == "user"
    assert ERROR in json.dumps(item)


@on(*EACH_WIRE, BINDING_CLAUDE, GLM)
@pytest.mark.parametrize("kind", ["COMMENT", "RETURN", "CUSTOM"])
@either("inline")
def test_the_answer_keeps_its_state_and_the_correction_gets_none(thread, provider, kind, inline):
    thread.play(provider, "Go.", TEXT)
    given = TEXT if inline else TEXT.bare
    items = correct(thread.service, provider, kind, given)
    assert "Private thought" not in json.dumps(items)
    prepared = thread.prepare(provider, "Go.", given, *items)
    if provider is GEMINI and kind != "CUSTOM":
        items[0]["parts"][0]["thoughtSignature"] = SENTINEL
    assert prepared.is_("Go.", TEXT, *items)
    assert prepared.outcomes == [RESTORED]


@on_each_wire
def test_a_synthetic_call_never_borrows_from_a_real_one_like_it(thread, provider):
    real = call(1).but(name="comment", arguments={"text": TEXT.text})
    thread.play(provider, "Elsewhere.", answer(2, real))
    items = correct(thread.service, provider, "COMMENT")
    prepared = thread.prepare(provider, "Go.", TEXT.plain, *items)
    assert prepared.outcomes == []
    assert prepared.lacks(answer(2))


MANUAL = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


@cases(
    ("provider", "path", "fields"),
    {
        "openai": (OPENAI.but(model="gpt-5.6"), "responses", {}),
        "deepseek_responses": (DEEPSEEK_RESPONSES, "responses", {}),
        "deepseek_chat": (DEEPSEEK, "chat/completions", {}),
        "claude": (CLAUDE, "messages", MANUAL),
        "binding_claude": (BINDING_CLAUDE, "messages", {}),
        "gemini": (GEMINI, f"models/{GEMINI.model}:generateContent", {}),
        "converse": (
            BEDROCK_CLAUDE,
            f"model/{BEDROCK_CLAUDE.model}/converse",
            {"additionalModelRequestFields": MANUAL},
        ),
    },
)
@pytest.mark.parametrize("kind", ["COMMENT", "RETURN", "CUSTOM"])
def test_every_stand_in_accepts_a_correction(thread, provider, path, fields, kind):
    history = ["Go."]
    with StandIn() as stand_in, httpx2.Client(trust_env=False) as http:
        provider = provider.but(url=stand_in.url)
        for _ in range(3):
            stand_in.script(Reply(text="It is 42."))
            prepared = thread.prepare_body(provider, provider.request(*history, **fields))
            reply = http.post(
                f"{stand_in.url}/{path}",
                json=prepared.body,
                headers={"authorization": "Bearer key"},
            )
            assert reply.status_code == 200, reply.text
            said = thread.capture(provider, reply.json(), receipt=prepared.receipt).response
            history += [*items_of(said), *correct(thread.service, provider, kind, response=said)]
        assert prepared.outcomes == [RESTORED] * 2
        assert stand_in.tally.withheld == 0


def test_a_correction_replays_the_same_after_a_restart(own_thread, own_service):
    own_thread.play(OPENAI, "Go.", TEXT)
    items = correct(own_service, OPENAI, "RETURN")
    own_service.restart()
    assert own_thread.prepare(OPENAI, "Go.", TEXT.bare, *items).is_("Go.", TEXT, *items)


def test_deepseek_gets_a_placeholder_on_a_synthetic_call(thread):
    thread.play(DEEPSEEK, "Go.", TEXT)
    made, answered = correct(thread.service, DEEPSEEK, "COMMENT")
    prepared = thread.prepare(DEEPSEEK, "Go.", TEXT.bare, made, answered)
    assert prepared.is_("Go.", TEXT, made | {"reasoning_content": " "}, answered)


@on_each_wire
def test_two_corrections_of_the_same_text_have_different_call_ids(service, provider):
    assert len({call_id(correct(service, provider, "COMMENT")) for _ in range(2)}) == 2


@cases(
    ("kind", "fields", "reason"),
    {
        "no_kind": ("UNSPECIFIED", {}, "INVALID_FIELD"),
        "no_message": ("COMMENT", {"message": ""}, "INVALID_FIELD"),
        "arguments_not_json": ("RETURN", {"arguments": b"{"}, "MALFORMED_JSON"),
        "arguments_not_an_object": ("RETURN", {"arguments": b"[1]"}, "WRONG_SHAPE"),
        "another_wire": ("COMMENT", {"response": encode(GEMINI.response(TEXT))}, "WRONG_SHAPE"),
    },
)
def test_bad_input_is_refused(service, kind, fields, reason):
    with refused(reason):
        correct(service, CLAUDE, kind, **fields)
