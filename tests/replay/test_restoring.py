"""State comes back as it was issued, whatever harmless things the client did to the history."""

import json
import re

import pytest

from tests.replay.support import RESTORED, bare, cases, either, on, on_each_wire
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    EACH_WIRE,
    EVERY_PROVIDER,
    GEMINI,
    GLM,
    LITELLM_CLAUDE,
    MINIMAX,
    OPENAI,
    OPENROUTER,
    Responses,
    answer,
    blob,
    call,
    result,
)

TOOL_LOOP = (
    "Compare the pages.",
    answer(1, "Let me look.", call(1), call(2)),
    *(result(call(1)), result(call(2))),
    answer(2, call(3)),
    result(call(3)),
)


@on(*EVERY_PROVIDER)
@either("streamed")
def test_a_tool_loop_gets_its_state_back(thread, provider, streamed):
    thread.play(provider, *TOOL_LOOP, streamed=streamed)
    for history, was_missing in ((bare(*TOOL_LOOP), True), (TOOL_LOOP, False)):
        for keep in (False, True):
            prepared = thread.prepare(provider, *history, keep_unknown_state=keep)
            assert prepared.is_(*TOOL_LOOP)
            assert prepared.outcomes == [RESTORED] * 2
            assert [each.was_missing for each in prepared.reply.outcomes] == [was_missing] * 2


@on_each_wire
@either("receipts")
def test_text_answers_get_their_state_back(thread, provider, receipts):
    history = thread.play(
        provider, "One?", answer(1), "Two?", answer(2), "Three?", receipts=receipts
    )
    prepared = thread.prepare(provider, *bare(*history))
    assert prepared.is_(*history)
    places = [len(provider.items(*bare(*history[:end]))) for end in (1, 3)]
    assert [each.item_index for each in prepared.reply.outcomes] == places


@on(OPENAI, CLAUDE, GEMINI, BEDROCK_CLAUDE)
@either("streamed")
def test_state_with_no_readable_part_is_restored(thread, provider, streamed):
    history = ("Go.", answer(1, call(1)).but(thought=None), result(call(1)))
    thread.play(provider, *history, streamed=streamed)
    assert thread.prepare(provider, *bare(*history)).is_(*history)


@on(CLAUDE, BEDROCK_CLAUDE, OPENROUTER, LITELLM_CLAUDE)
@either("streamed")
def test_signed_thinking_with_no_text_is_state(thread, provider, streamed):
    first = answer(1, call(1)).but(thought="")
    thread.play(provider, "Go.", first, streamed=streamed)
    prepared = thread.prepare(provider, "Go.", first.bare, result(call(1)))
    assert (prepared.count(first.blob), prepared.outcomes) == (1, [RESTORED])
    assert re.search(r'"(thinking|text)": ""', json.dumps(prepared.items))


@on(CLAUDE, BEDROCK_CLAUDE, GEMINI)
def test_interleaved_state_returns_to_its_places(thread, provider):
    key = "parts" if provider is GEMINI else "content"
    steps = [answer(1, "First."), answer(2, "Second."), answer(3, call(1))]
    whole, stripped = provider.message(steps[0]), provider.message(steps[0].bare)
    for each in steps[1:]:
        whole[key] += provider.message(each)[key]
        stripped[key] += provider.message(each.bare)[key]
    response = json.dumps(provider.response(steps[0])).replace(
        json.dumps(provider.message(steps[0])[key]), json.dumps(whole[key])
    )
    thread.step(provider, ["Go."], json.loads(response))
    prepared = thread.prepare(provider, "Go.", stripped, result(call(1)))
    assert prepared.is_("Go.", whole, result(call(1)))


@on(OPENAI, CLAUDE)
def test_merged_text_is_split_again_around_its_reasoning(thread, provider):
    one, two = answer(1, "First.").but(number=None), answer(2, "Second.").but(number=None)
    if provider is OPENAI:
        response = OPENAI.envelope(OPENAI.items(one, two))
    else:
        response = CLAUDE.response(one)
        response["content"] += CLAUDE.message(two)["content"]
    thread.step(provider, ["Go."], response)
    prepared = thread.prepare(provider, "Go.", answer(1, "First.Second.").plain, "Next.")
    assert prepared.items[1:-1] == (
        response.get("output") or [{"role": "assistant", "content": response["content"]}]
    )


def text_blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def with_arguments(arguments):
    def change(items):
        holder = items[-1] if "arguments" in items[-1] else items[-1]["tool_calls"][0]["function"]
        holder["arguments"] = arguments

    return change


def setting(**fields):
    return lambda items: items[0].update(fields)


def snake_case(items):
    part = items[0]["parts"][-1]
    part["function_call"] = part.pop("functionCall")


TEXT = answer(1, "Hello there.")
CALL = answer(1, call(1).but(arguments={"b": 2, "a": "é"}))
NO_ARGUMENTS = answer(1, call(1).but(arguments={}))
RESPELT = with_arguments('{ "a":"é",\n"b":2 }')

HARMLESS = {
    "string_to_list": (DEEPSEEK, TEXT, setting(content=text_blocks("Hello there."))),
    "list_to_string": (CLAUDE, TEXT, setting(content="Hello there.")),
    "list_to_string_in_responses": (OPENAI, TEXT, setting(content="Hello there.")),
    "no_item_type": (OPENAI, TEXT, lambda items: items[0].pop("type")),
    "split_text": (CLAUDE, TEXT, setting(content=text_blocks("Hello ", "there."))),
    "empty_text_added": (CLAUDE, TEXT, setting(content=text_blocks("", "Hello there."))),
    "null_to_empty": (DEEPSEEK, CALL, setting(content="")),
    "null_to_list": (DEEPSEEK, CALL, setting(content=[])),
    "null_to_absent": (DEEPSEEK, CALL, lambda items: items[0].pop("content")),
    "null_calls": (DEEPSEEK, TEXT, setting(tool_calls=None, refusal=None, reasoning_content=None)),
    "empty_calls": (DEEPSEEK, TEXT, setting(tool_calls=[])),
    "arguments_respelt": (OPENROUTER, CALL, RESPELT),
    "arguments_respelt_in_responses": (OPENAI, CALL, RESPELT),
    "empty_arguments": (DEEPSEEK, NO_ARGUMENTS, with_arguments("")),
    "absent_arguments": (
        GEMINI,
        NO_ARGUMENTS,
        lambda i: i[0]["parts"][0]["functionCall"].pop("args"),
    ),
    "snake_case": (GEMINI, CALL, snake_case),
    "id_for_a_call_that_had_none": (
        GEMINI,
        answer(1, call(1).but(id=None)),
        lambda items: items[0]["parts"][0]["functionCall"].update(id="client-1"),
    ),
    "cache_control": (CLAUDE, CALL, lambda i: i[0]["content"][0].update(cache_control={})),
    "empty_message_before": (
        OPENAI,
        CALL,
        lambda i: i.insert(0, {"role": "assistant", "content": ""}),
    ),
    "empty_message_after": (GLM, TEXT, lambda i: i.append({"role": "assistant", "content": ""})),
}


@cases(("provider", "first", "change"), HARMLESS)
def test_a_harmless_change_keeps_the_state(thread, provider, first, change):
    thread.play(provider, "Go.", first)
    items = provider.turn(first.bare)
    change(items)
    prepared = thread.prepare(provider, "Go.", *items, *map(result, first.calls), "Next.")
    assert prepared.outcomes == [RESTORED]
    assert prepared.count(first.thought) == 1
    assert prepared.count(first.blob) == provider.has_blob


DAMAGE = {
    "url_safe": lambda a: a.but(blob=a.blob.replace("+", "-").replace("/", "_")),
    "unpadded": lambda a: a.but(blob=a.blob.rstrip("=")),
    "cut_blob": lambda a: a.but(blob=a.blob[:20]),
    "empty_blob": lambda a: a.but(blob=""),
    "no_blob": lambda a: a.but(blob=None),
    "edited_thought": lambda a: a.but(thought="Something else."),
    "emptied_thought": lambda a: a.but(thought=""),
}


@on_each_wire
@cases("damage", DAMAGE)
def test_damaged_state_is_replaced_by_the_stored_copy(thread, provider, damage):
    first = answer(1, "Let me look.", call(1))
    thread.play(provider, "Go.", first)
    for keep in (False, True):
        prepared = thread.prepare(
            provider, "Go.", damage(first), result(call(1)), keep_unknown_state=keep
        )
        assert prepared.is_("Go.", first, result(call(1)))


MOVES = {
    "moved_to_the_end": lambda state, rest: [*rest, state],
    "doubled": lambda state, rest: [state, state, *rest],
    "copied_before_each_part": lambda state, rest: [p for each in rest for p in (state, each)],
}


@on(OPENAI, DEEPSEEK_RESPONSES, CLAUDE, BEDROCK_CLAUDE)
@cases("move", MOVES)
@either("receipts")
def test_misplaced_state_returns_to_its_place(thread, provider, move, receipts):
    first = answer(1, "Let me look.", call(1), call(2))
    results = [result(call(1)), result(call(2))]
    thread.play(provider, "Go.", first, receipts=receipts)
    items = provider.turn(first)
    parts = items if isinstance(provider, Responses) else items[0]["content"]
    parts[:] = move(parts[0], parts[1:])
    assert thread.prepare(provider, "Go.", *items, *results).is_("Go.", first, *results)


@on_each_wire
@either("inline")
@pytest.mark.parametrize("split", ["interleaved", "calls_first", "text_apart"])
def test_a_split_answer_is_regrouped(thread, provider, inline, split):
    whole = answer(1, "Let me look.", call(1), call(2))
    head = (whole if inline else whole.bare).but(calls=(call(1),))
    tail = whole.plain.but(text="", calls=(call(2),))
    one, two = result(call(1)), result(call(2))
    history = {
        "interleaved": [head, one, tail, two],
        "calls_first": [head, tail, one, two],
        "text_apart": [head.but(calls=()), tail.but(calls=whole.calls), one, two],
    }[split]
    thread.play(provider, "Go.", whole)
    prepared = thread.prepare(provider, "Go.", *history)
    assert (prepared.outcomes, prepared.count(whole.blob)) == ([RESTORED], 1)
    if provider is OPENAI:
        kinds = ["reasoning", "message", *["function_call"] * 2, *["function_call_output"] * 2]
        assert [item["type"] for item in prepared.items[1:]] == kinds
    else:
        assert prepared.is_("Go.", whole, one, two)
        assert prepared.repairs == ["regrouped"]


def test_only_the_last_turn_of_a_run_may_go_on_after_its_results(thread):
    a, b, c, d = calls = [call(number) for number in range(4)]
    thread.capture(CLAUDE, CLAUDE.response(answer(1, a, c, d)))
    thread.capture(CLAUDE, CLAUDE.response(answer(2, b, c)))
    one, two, three, four = [answer(0, each).plain for each in calls]
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}
    run = one, summary, two, result(a), result(b)
    prepared = thread.prepare(CLAUDE, "Go.", *run, three, result(c), four, result(d))
    assert [prepared.count(each.id) for each in calls] == [2] * len(calls)


@on(OPENAI, DEEPSEEK, CLAUDE, GEMINI, BEDROCK_CLAUDE)
def test_reasoning_folded_into_think_tags_is_state_again(thread, provider):
    history = thread.play(provider, "Go.", answer(1), "Next.")
    folded = answer(1).bare.but(text=f"<think>\n{answer(1).thought}\n</think>\n\nAnswer 1.")
    assert thread.prepare(provider, "Go.", folded, "Next.").is_(*history)


@on_each_wire
def test_think_tags_stay_where_no_turn_is_recognised(thread, provider):
    history = ("Go.", answer(1, "<think>Hmm.</think>Hello.").plain, "Next.")
    assert thread.prepare(provider, *history).is_(*history)


@either("streamed")
def test_think_tags_that_the_provider_wrote_are_conversation(thread, streamed):
    first = answer(1, "<think>Hmm.</think>\n\nHello.").bare
    captured = thread.step(MINIMAX, ["Go."], first, streamed=streamed)
    assert captured.reasoning.strip() == "Hmm."
    assert json.loads(captured.response)["choices"][0]["message"]["content"] == first.text
    for provider in (MINIMAX, GLM):
        assert thread.prepare(provider, "Go.", first, "Next.").is_("Go.", first, "Next.")


@on(*EACH_WIRE, DEEPSEEK)
@either("streamed")
def test_nul_and_lone_surrogates_survive(thread, provider, streamed):
    odd = "a\0b \ud83d c 😀 \udc00"
    first = answer(1, odd, call(1).but(arguments={odd: [odd, 2**70, 1.0]})).but(thought=odd)
    history = (odd, first, result(call(1), odd))
    captured = thread.step(provider, [odd], first, streamed=streamed)
    assert captured.reasoning == "a\0b \ufffd c 😀 \ufffd"
    prepared = thread.prepare(provider, *bare(*history))
    assert prepared.is_(*history)
    assert f"{2**70}, 1.0]" in prepared


@on_each_wire
def test_unknown_fields_and_parts_pass_through(thread, provider):
    first = answer(1, "Hello.")
    thread.play(provider, "Go.", first)
    extra = {"x_trace": {"big": 2**80, "signature": "of the author", "reasoning": "a field"}}
    stranger = {"role": "user", "parts" if provider is GEMINI else "content": [{"x_note": 1.0}]}
    if provider in (CLAUDE, OPENAI, OPENROUTER):
        stranger["content"][0]["type"] = "x_note"

    def request(turn):
        *head, last = provider.turn(turn)
        return provider.request("Go.", *head, last | extra, stranger, **extra)

    assert thread.prepare_body(provider, request(first.bare)).body == request(first)


HOSTED = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"q": "x"}},
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"type": "web_search_result", "encrypted_content": blob(7)}],
    },
]


def test_hosted_tool_results_are_conversation(thread):
    thinking, text = CLAUDE.message(answer(1))["content"]
    response = CLAUDE.response(answer(1)) | {"content": [thinking, *HOSTED, text]}
    assert json.loads(thread.step(CLAUDE, ["Go."], response).response)["content"] == [*HOSTED, text]
    for hosted in (HOSTED, [HOSTED[0], HOSTED[1] | {"content": []}], []):
        message = {"role": "assistant", "content": [*hosted, text]}
        own = thread.prepare(CLAUDE, "Go.", message, "Next.")
        assert own.items[1]["content"] == [thinking, *hosted, text]
        assert thread.prepare(CLAUDE.but(account="other"), "Go.", message).is_("Go.", message)


def test_reasoning_keeps_its_place_among_hosted_calls(thread):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    output = [OPENAI.reasoning(answer(1)), search, *OPENAI.turn(answer(2))]
    thread.step(OPENAI, ["Go."], OPENAI.envelope(output))
    assert thread.prepare(OPENAI, "Go.", search, answer(2).bare, "Next.").is_(
        "Go.", *output, "Next."
    )


def test_images_are_told_apart_by_their_item_ids(thread):
    images = [
        {"type": "image_generation_call", "id": f"ig_68a1f0c2000000000000{n}"} for n in (1, 2)
    ]
    for number, image in enumerate(images, 1):
        output = [OPENAI.reasoning(answer(number)), image | {"result": "AAAA"}]
        thread.step(OPENAI, ["Draw."], OPENAI.envelope(output))
    prepared = thread.prepare(OPENAI, "Draw.", images[1], "Again.")
    assert prepared.is_("Draw.", OPENAI.reasoning(answer(2)), images[1], "Again.")


def test_images_without_ids_are_told_apart_by_their_content(thread):
    images = [{"inlineData": {"mimeType": "image/png", "data": data}} for data in ("AAAA", "BBBB")]
    for number, image in enumerate(images, 1):
        signed = image | {"thoughtSignature": blob(number)}
        thread.step(GEMINI, ["Draw."], GEMINI.chunk([signed], finishReason="STOP"))
    prepared = thread.prepare(GEMINI, "Draw.", {"role": "model", "parts": images[1:]}, "Again.")
    assert prepared.items[1]["parts"] == [images[1] | {"thoughtSignature": blob(2)}]


@cases(
    "public",
    {
        "refusal": {"refusal": "I will not."},
        "audio": {"audio": {"id": "audio_1"}},
        "function_call": {"function_call": {"name": "look_up", "arguments": "{}"}},
    },
)
def test_a_chat_answer_without_content_or_tool_calls(thread, public):
    message = {"role": "assistant", "content": None} | public
    whole = message | {"reasoning_content": "Private."}
    thread.step(DEEPSEEK, ["Go."], {"choices": [{"message": whole}]})
    assert thread.prepare(DEEPSEEK, "Go.", message, "Next.").is_("Go.", whole, "Next.")


def test_a_signature_on_a_part_of_whitespace(thread):
    def message(*parts):
        return {"role": "model", "parts": [{"text": "Done."}, *parts]}

    signed = message({"text": "\n", "thoughtSignature": answer(1).blob})
    thread.step(GEMINI, ["Go."], {"candidates": [{"content": signed}]})
    prepared = thread.prepare(GEMINI, "Go.", message({"text": "\n"}), "Next.")
    assert (prepared.spoken, prepared.count(answer(1).blob)) == ("Done.\n", 1)
