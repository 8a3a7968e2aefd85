"""Item ids, `include`, stored items, references and compaction in OpenAI Responses."""

import json

import grpc

from tests.replay.support import FIRST, LOOP, RESTORED, bare, cases, either, on, refused
from tests.support.conversations import (
    AZURE,
    CODEX,
    DEEPSEEK_RESPONSES,
    OPENAI,
    XAI,
    Responses,
    answer,
    blob,
    call,
    result,
)

CIPHERTEXT = "reasoning.encrypted_content"
COMPACTION = {"type": "compaction", "id": "cmp_68a1f0c2000000000001", "encrypted_content": blob(9)}
OTHER_ACCOUNT = OPENAI.but(account="other")


def foreign_conversation():
    return refused("FOREIGN_CONVERSATION", grpc.StatusCode.FAILED_PRECONDITION)


def references(answer):
    return [{"type": "item_reference", "id": item["id"]} for item in OPENAI.turn(answer)]


def play_stored(thread, answer):
    thread.step(OPENAI, ["Go."], OPENAI.response(answer) | {"store": True}, store=True)


@cases("without", {"none": (), "the_message": (0,), "the_call": (1,), "both": (0, 1)})
def test_a_turns_item_ids_are_all_present_or_all_absent(thread, without):
    thread.play(OPENAI, *LOOP)
    items = OPENAI.turn(FIRST.bare)
    for place in without:
        del items[place]["id"]
    prepared = thread.prepare(OPENAI, "Go.", *items, result(call(1)))
    assert prepared.is_("Go.", FIRST.but(number=None) if without else FIRST, result(call(1)))


def test_ids_leave_with_their_reasoning(thread):
    thread.play(OPENAI, *LOOP)
    prepared = thread.prepare(OTHER_ACCOUNT, *LOOP, never_demote=True)
    assert prepared.is_("Go.", FIRST.plain, result(call(1)))
    assert prepared.repairs == ["item_ids_removed"]


def test_ciphertext_never_travels_under_a_changed_id(thread):
    thread.play(OPENAI, *LOOP)
    renamed = OPENAI.reasoning(FIRST) | {"id": "rs_made_by_the_client"}
    assert thread.prepare(OPENAI, "Go.", renamed, FIRST.bare, result(call(1))).is_(*LOOP)


@either("captured")
def test_codex_gets_ciphertext_without_ids(thread, captured):
    if captured:
        thread.play(CODEX, *LOOP)
    prepared = thread.prepare(CODEX, *LOOP, keep_unknown_state=True)
    assert prepared.is_("Go.", FIRST.but(number=None), result(call(1)))


@on(AZURE, CODEX, XAI)
@cases(
    ("given", "sent"),
    {
        "absent": ({}, [CIPHERTEXT]),
        "null": ({"include": None}, [CIPHERTEXT]),
        "others": (
            {"include": ["file_search_call.results"]},
            ["file_search_call.results", CIPHERTEXT],
        ),
        "present": ({"include": [CIPHERTEXT]}, [CIPHERTEXT]),
    },
)
def test_include_asks_for_ciphertext_where_needed(thread, provider, given, sent):
    prepared = thread.prepare_body(provider, provider.request(input="Go.", **given))
    assert prepared.body == provider.request(input="Go.", include=sent)
    assert prepared.repairs == ([] if given.get("include") == sent else ["ciphertext_requested"])


@on(OPENAI, DEEPSEEK_RESPONSES, Responses("https://relay.example.com/v1", "house-model"))
def test_include_is_left_alone_elsewhere(thread, provider):
    assert thread.prepare(provider, "Go.").body == provider.request("Go.")


def test_a_stored_item_needs_no_blob_at_its_issuer(thread):
    history = ("Go.", FIRST.but(blob=None), result(call(1)))
    play_stored(thread, history[1])
    assert thread.prepare_body(OPENAI, OPENAI.request(*bare(*history), store=True)).is_(*history)
    elsewhere = thread.prepare(OTHER_ACCOUNT, *history)
    assert elsewhere.outcomes == ["demoted: issuer_mismatch"]
    assert "rs_" not in elsewhere


@cases("referenced", {"reasoning": 1, "reasoning_and_text": 2, "everything": 3})
@either("keep")
def test_a_reference_is_never_duplicated(thread, referenced, keep):
    play_stored(thread, FIRST)
    items = references(FIRST)[:referenced] + OPENAI.turn(FIRST)[referenced:]
    body = OPENAI.request("Go.", *items, result(call(1)), store=True)
    prepared = thread.prepare_body(OPENAI, body, keep_unknown_state=keep)
    assert [item["id"] for item in prepared.items[1:-1]] == [item["id"] for item in items]
    assert prepared.outcomes == [RESTORED]


def test_reasoning_returns_before_references_to_its_turn(thread):
    play_stored(thread, FIRST)
    public = references(FIRST)[1:]
    prepared = thread.prepare(OPENAI, "Go.", *public, result(call(1)))
    assert prepared.is_("Go.", OPENAI.reasoning(FIRST), *public, result(call(1)))


def test_a_referenced_turn_and_a_spelt_out_turn_in_one_run(thread):
    play_stored(thread, answer(2))
    thread.step(OPENAI, ["Go.", *references(answer(2))], FIRST)
    prepared = thread.prepare(OPENAI, "Go.", *references(answer(2)), *bare(*LOOP[1:]))
    assert prepared.outcomes == [RESTORED] * 2
    assert prepared.items[3:] == OPENAI.items(*LOOP[1:])


def test_at_another_issuer_a_reference_to_reasoning_falls_back(thread):
    play_stored(thread, FIRST)
    prepared = thread.prepare(
        OTHER_ACCOUNT, "Go.", references(FIRST)[0], FIRST.bare, result(call(1))
    )
    assert prepared.outcomes == ["demoted: issuer_mismatch"]
    assert "item_reference" not in prepared


def test_at_another_issuer_a_reference_to_public_content_fails(thread):
    play_stored(thread, FIRST)
    with foreign_conversation():
        thread.prepare(OTHER_ACCOUNT, "Go.", *references(FIRST), result(call(1)))


def test_an_unknown_reference_to_public_content_passes(thread):
    history = ("Go.", references(FIRST)[1], "Next.")
    assert thread.prepare(OPENAI, *history).is_(*history)


@cases(
    "behind",
    {"response": {"previous_response_id": "resp_1"}, "conversation": {"conversation": "conv_1"}},
)
def test_history_that_the_provider_keeps_is_not_rebuilt(thread, behind):
    play_stored(thread, FIRST)
    body = OPENAI.request(result(call(1)), store=True, **behind)
    assert thread.prepare_body(OPENAI, body).body == body


COMPACTED = {
    "in_an_answer": (OPENAI, OPENAI.envelope([COMPACTION, *OPENAI.turn(answer(1))])),
    "from_the_compact_endpoint": (
        OPENAI.but(url=f"{OPENAI.url}/responses/compact"),
        {"object": "response.compaction", "output": [OPENAI.user("Go."), COMPACTION]},
    ),
    "in_a_stream": (
        OPENAI,
        [
            {"type": "response.output_item.done", "output_index": 0, "item": COMPACTION},
            {"type": "response.completed", "response": OPENAI.envelope([])},
        ],
    ),
}


@cases(("source", "response"), COMPACTED)
@either("keep")
def test_a_compaction_item_is_conversation_that_only_its_issuer_reads(
    thread, source, response, keep
):
    assert COMPACTION in json.loads(thread.step(source, ["Go."], response).response)["output"]
    for provider in (OPENAI, OPENAI.but(model="gpt-5.5")):
        prepared = thread.prepare(provider, COMPACTION, "Next.", keep_unknown_state=keep)
        assert prepared.is_(COMPACTION, "Next.")
    with foreign_conversation():
        thread.prepare(OTHER_ACCOUNT, COMPACTION, "Next.", keep_unknown_state=keep)
    with foreign_conversation():
        thread.prepare(OTHER_ACCOUNT, {"type": "compaction", "encrypted_content": blob(9)}, "Next.")


@on(OPENAI, CODEX)
def test_a_compaction_item_keeps_its_id_when_its_turn_falls_back(thread, provider):
    prepared = thread.prepare(provider, COMPACTION, *LOOP[1:], never_demote=True)
    assert prepared.is_(COMPACTION, FIRST.plain, result(call(1)))


def test_observing_never_fails_a_request(thread):
    thread.step(OPENAI, ["Go."], OPENAI.envelope([COMPACTION]))
    assert thread.prepare(OTHER_ACCOUNT, COMPACTION, "Next.", observe=True).is_(COMPACTION, "Next.")


def test_a_reference_to_reasoning_stays_with_the_references_that_need_it(thread):
    play_stored(thread, FIRST)
    body = OPENAI.request("Go.", *references(FIRST), result(call(1)), store=True)
    prepared = thread.prepare_body(OPENAI.but(model="gpt-5.5"), body)
    assert prepared.items == body["input"]
    assert prepared.outcomes == ["kept: scope_mismatch"]


def test_ciphertext_is_asked_for_in_a_list_that_precedes_the_history(thread):
    body = {"include": ["a"], "model": OPENAI.model, "input": OPENAI.items("Go.")}
    for _ in range(2):  # The second goes on from the first.
        prepared = thread.prepare_body(OPENAI, body)
        assert prepared.body == body | {"include": ["a", "reasoning.encrypted_content"]}
