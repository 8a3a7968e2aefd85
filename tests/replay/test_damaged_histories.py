"""The reported kinds of damage on every wire, whether or not the turn was captured."""

import base64
import json

import pytest

from tests.replay.support import (
    FIRST,
    LOOP,
    RESTORED,
    bare,
    cases,
    either,
    fallback,
    on,
    on_each_wire,
)
from tests.support.conversations import (
    AZURE,
    BEDROCK_CLAUDE,
    BINDING_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    EACH_WIRE,
    GEMINI,
    GEMINI_CHAT,
    GROQ,
    LITELLM_CLAUDE,
    LITELLM_GEMINI,
    MISTRAL,
    OPENAI,
    OPENROUTER,
    QWEN_ENCRYPTED,
    SENTINEL,
    VERTEX,
    VLLM,
    Responses,
    answer,
    blob,
    call,
    result,
)

BATCH = answer(1, call(1), call(2), call(3))
RESULTS = tuple(map(result, BATCH.calls))
ALONE = FIRST.but(text="", calls=())

THINKING = CLAUDE.message(FIRST)["content"][0]
SIGNED_TEXT = {"text": FIRST.thought, "signature": FIRST.blob}
FOREIGN_BLOCKS = {
    "anthropic": THINKING,
    "anthropic_redacted": {"type": "redacted_thinking", "data": FIRST.blob},
    "converse": {"reasoningContent": {"reasoningText": SIGNED_TEXT}},
    "converse_redacted": {"reasoningContent": {"redactedContent": FIRST.blob}},
    "langchain": {"type": "reasoning_content", "reasoning_content": SIGNED_TEXT},
    "responses": OPENAI.reasoning(FIRST),
    "gemini": {"text": FIRST.thought, "thought": True, "thoughtSignature": FIRST.blob},
}
FOREIGN_FIELDS = {
    "openrouter": OPENROUTER.state(FIRST),
    "litellm_claude": LITELLM_CLAUDE.state(FIRST),
    "litellm_gemini": LITELLM_GEMINI.state(FIRST),
    "qwen": QWEN_ENCRYPTED.state(FIRST),
    "gemini": {"thoughtSignature": FIRST.blob},
    "gemini_chat": GEMINI_CHAT.call_state(FIRST),
}


def parts_of(item):
    return item.get("parts") or item.get("tool_calls") or item["content"]


@on_each_wire
@either("captured")
def test_foreign_state_is_removed_in_every_known_shape(thread, provider, captured):
    if captured:
        thread.play(CLAUDE.but(account="other"), *LOOP)
    for name, state in (*FOREIGN_BLOCKS.items(), *FOREIGN_FIELDS.items()):
        head, *rest = provider.turn(FIRST.plain)
        if state in FOREIGN_FIELDS.values():
            head |= state
        elif provider is OPENROUTER:
            head["content"] = [state, {"type": "text", "text": FIRST.text}]
        else:
            parts_of(head).insert(0, state)
        prepared = thread.prepare(
            provider, "Go.", head, *rest, LOOP[2], keep_unknown_state=captured, never_demote=True
        )
        assert FIRST.blob not in prepared, name
        assert (prepared.spoken, len(prepared.outcomes)) == (FIRST.text, 1), name


@on_each_wire
@cases("fields", FOREIGN_FIELDS)
def test_foreign_state_is_removed_from_a_call(thread, provider, fields):
    *head, last = provider.turn(FIRST.plain)
    (last if provider is OPENAI else parts_of(last)[-1]).update(fields)
    prepared = thread.prepare(provider, "Go.", *head, last, LOOP[2])
    assert FIRST.blob not in prepared
    assert prepared.outcomes == ["stripped: unknown_state"]


@on_each_wire
def test_a_signature_inside_an_id_is_removed_from_call_and_result(thread, provider):
    signed = call(1).but(id=f"{call(1).id}__thought__{blob(1)}")
    prepared = thread.prepare(provider, "Go.", answer(1, signed).plain, result(signed))
    assert "__thought__" not in prepared
    assert prepared.count(call(1).id) == 2


@on(CLAUDE, BEDROCK_CLAUDE, GEMINI)
def test_state_in_a_user_message_is_removed(thread, provider):
    """A hand-off may present another agent's turn as the user's."""
    thread.play(provider, "Go.", answer(1))
    prepared = thread.prepare(provider, provider.message(answer(1)) | {"role": "user"})
    assert blob(1) not in prepared
    assert answer(1).text in prepared


@on_each_wire
@either("captured")
@cases("before", {"client_text": answer(3).plain, "captured_text": answer(2).bare})
def test_reasoning_left_at_the_end_of_a_run_is_orphaned(thread, provider, captured, before):
    thread.play(provider, "Go.", answer(2))
    if captured:
        thread.play(provider, "Go.", answer(2), FIRST)
    expected = thread.prepare(provider, "Go.", before, "Next.")
    prepared = thread.prepare(provider, "Go.", before, ALONE, "Next.", keep_unknown_state=True)
    assert prepared.items == expected.items
    assert prepared.outcomes == [*expected.outcomes, "dropped: orphaned"]


@cases(
    ("provider", "blank"),
    {
        "anthropic": (CLAUDE, {"type": "text", "text": ""}),
        "converse": (BEDROCK_CLAUDE, {"text": ""}),
    },
)
def test_reasoning_followed_by_empty_text_is_orphaned(thread, provider, blank):
    message = provider.message(ALONE)
    message["content"].append(blank)
    prepared = thread.prepare(provider, "Go.", message, "Next.", keep_unknown_state=True)
    assert prepared.is_("Go.", "Next.")


@on(CLAUDE, BEDROCK_CLAUDE)
@either("captured")
def test_thinking_that_ends_an_answer_is_not_sent(thread, provider, captured):
    """An answer can run out of tokens after its second thinking block."""
    response = provider.response(answer(1))
    content = (response if provider is CLAUDE else response["output"]["message"])["content"]
    content += provider.message(answer(2, ""))["content"]
    if captured:
        thread.step(provider, ["Go."], response)
    given = answer(1).bare if captured else {"role": "assistant", "content": content}
    prepared = thread.prepare(provider, "Go.", given, "Next.", keep_unknown_state=True)
    assert prepared.is_("Go.", answer(1), "Next.")


@either("keep")
def test_reasoning_whose_hosted_call_was_filtered_out_is_not_sent(thread, keep):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    lead = OPENAI.reasoning(answer(2))
    thread.step(OPENAI, ["Go."], OPENAI.envelope([lead, search, *OPENAI.turn(answer(1))]))
    for given in ([lead, answer(1)], [answer(1).bare]):
        prepared = thread.prepare(OPENAI, "Go.", *given, "Next.", keep_unknown_state=keep)
        assert lead["id"] not in prepared
        assert blob(1) in prepared


@on_each_wire
@either("keep")
def test_the_fragment_of_an_interrupted_answer_gets_no_state(thread, provider, keep):
    events = provider.events(answer(1))
    thread.step(provider, ["Go."], events[: len(events) // 2])
    thread.step(provider, ["Go."], answer(2))
    fragment = answer(1, "Answ").but(blob=None)
    prepared = thread.prepare(provider, "Go.", fragment, "Again.", keep_unknown_state=keep)
    assert prepared.lacks(answer(2))
    if provider is not GEMINI:
        assert prepared.count(fragment.thought) == prepared.spoken.count(fragment.thought)
        assert "_68a1f0c2" not in prepared


@on(*EACH_WIRE, DEEPSEEK, DEEPSEEK_RESPONSES, GEMINI_CHAT, LITELLM_CLAUDE)
@either("receipts")
@cases(
    "copy",
    {
        "state_on_each": lambda place, made: answer(1, made),
        "state_on_the_last": lambda place, made: (
            answer(1, made) if place == 2 else answer(1, made).bare
        ),
        "no_state": lambda place, made: answer(1, made).bare,
    },
)
def test_parallel_calls_replayed_one_by_one(thread, provider, receipts, copy):
    thread.play(provider, "Go.", BATCH, receipts=receipts)
    steps = [(copy(n, made).but(number=None), result(made)) for n, made in enumerate(BATCH.calls)]
    prepared = thread.prepare(
        provider, "Go.", *(each for step in steps for each in step), keep_unknown_state=True
    )
    whole = BATCH.but(number=None) if provider is OPENAI else BATCH
    expected = [*provider.turn(whole)[:1], *provider.turn(BATCH.plain)]
    assert prepared.is_(
        "Go.", *(expected if isinstance(provider, Responses) else [BATCH]), *RESULTS
    )
    assert prepared.outcomes == [RESTORED]


@on_each_wire
def test_calls_of_separate_answers_are_not_regrouped(thread, provider):
    thread.play(provider, "Go.", answer(3, call(1).but(id="call_0"), call(2).but(id="call_1")))
    one, two = call(1).but(id="call_0"), call(2).but(id="call_1")
    history = thread.play(
        provider, "Again.", answer(1, one), result(one), answer(2, two), result(two)
    )
    assert thread.prepare(provider, *bare(*history)).is_(*history)


def joined(provider, *answers):
    """As SDKs join the answers of a paused turn."""
    one, two = map(provider.message, answers)
    return two | {key: one[key] + two[key] for key in one if key != "role"}


@on(CLAUDE, BEDROCK_CLAUDE, GEMINI)
def test_joined_answers_keep_their_state_only_under_a_hook_at_their_issuer(thread, provider):
    first, second = answer(1), answer(2, call(1))
    thread.play(provider, "Go.", first, second)
    history = ("Go.", joined(provider, first, second), result(call(1)))
    kept = thread.prepare(provider, *history, keep_unknown_state=True)
    assert kept.is_(*history)
    assert kept.outcomes == ["kept: carrier_changed"]
    edited = ("Go.", joined(provider, first.but(text="Edited."), second), result(call(1)))
    for prepared in (
        thread.prepare(provider, *history),
        thread.prepare(provider.but(account="other"), *history, keep_unknown_state=True),
        thread.prepare(provider, *edited, keep_unknown_state=True),
    ):
        assert (prepared.count(first.blob), prepared.count(second.blob)) == (0, 0)


@cases("texts", {"first": (0,), "second": (1,), "both": (0, 1)})
def test_joined_answers_of_hosted_blocks_are_kept_only_as_they_were(thread, texts):
    def kept(content, question="Go."):
        history = (question, {"role": "assistant", "content": content}, "Next.")
        prepared = thread.prepare(BINDING_CLAUDE, *history, keep_unknown_state=True)
        return prepared.items[1]["content"] == content

    contents, history = [], ["Go."]
    for number in (0, 1):
        thinking, text = CLAUDE.message(answer(number))["content"]
        search = {"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "web_search"}
        contents.append([thinking, *[text] * (number in texts), search])
        thread.step(BINDING_CLAUDE, history, {"content": contents[-1]})
        history.append({"role": "assistant", "content": contents[-1]})
    first, second = contents
    assert kept(first + second)
    assert not kept(first + second, "Another question.")
    assert not kept(second + first)
    assert not kept([first[0] | {"thinking": "Reworded."}, *first[1:], *second])


def test_thinking_is_not_moved_among_the_hosted_blocks_of_two_answers(thread):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    thinking, text = CLAUDE.message(answer(1))["content"]
    thread.step(CLAUDE, ["Go."], {"content": [found, thinking, text]})
    message = {"role": "assistant", "content": [search, found, text]}
    prepared = thread.prepare(CLAUDE, "Go.", message, "Next.")
    assert prepared.is_("Go.", message, "Next.")
    assert prepared.outcomes == ["dropped: carrier_changed"]


def test_text_added_before_a_call_is_demoted_only_once(thread):
    made = answer(1, call(1))
    thread.play(OPENAI, "Go.", made)
    reasoning, called = OPENAI.turn(made)
    added = {"role": "assistant", "content": "Added."}
    prepared = thread.prepare(OPENAI, "Go.", reasoning, added, called, result(call(1)))
    assert thread.prepare_body(OPENAI, prepared.body).body == prepared.body


def test_thinking_that_was_cut_short_does_not_cost_the_signed_thinking_before_it(thread):
    response = CLAUDE.response(answer(1))
    response["content"].append({"type": "thinking", "thinking": "Half a", "signature": ""})
    thread.step(CLAUDE, ["Go."], response)
    assert thread.prepare(CLAUDE, "Go.", answer(1).bare, "Next.").is_("Go.", answer(1), "Next.")


@on(GEMINI, GEMINI_CHAT)
@either("keep")
@cases("signed", {"on_every_call": (0, 1, 2), "on_the_last_call": (2,)})
def test_a_signature_returns_to_the_first_call_alone(thread, provider, keep, signed):
    thread.play(provider, "Go.", BATCH)
    message = provider.message(BATCH.bare)
    for place in signed:
        parts_of(message)[place] = parts_of(provider.message(answer(1, BATCH.calls[place])))[-1]
    prepared = thread.prepare(provider, "Go.", message, *RESULTS, keep_unknown_state=keep)
    assert prepared.is_("Go.", BATCH, *RESULTS)


@cases(
    "misplace",
    {
        "null_in_snake_case": lambda part: part.update(thought_signature=None),
        "inside_the_call": lambda part: part["functionCall"].update(thoughtSignature=blob(1)),
    },
)
def test_a_call_has_one_signature_field(thread, misplace):
    thread.play(GEMINI, *LOOP)
    message = GEMINI.message(FIRST.bare)
    misplace(message["parts"][-1])
    assert thread.prepare(GEMINI, "Go.", message, LOOP[2]).is_(*LOOP)
    foreign = thread.prepare(VERTEX, "Go.", message, LOOP[2], never_demote=True)
    assert foreign.is_("Go.", FIRST.bare.but(blob=SENTINEL), LOOP[2])


@either("streamed")
def test_a_history_that_keeps_each_chunk_as_a_turn(thread, streamed):
    thread.play(GEMINI, "Go.", answer(1), streamed=streamed)
    chunks = [event["candidates"][0]["content"] for event in GEMINI.events(answer(1))]
    prepared = thread.prepare(GEMINI, "Go.", *chunks, "Next.")
    assert (prepared.outcomes, prepared.spoken) == ([RESTORED], answer(1).text)
    assert prepared.items[1]["parts"][-1]["thoughtSignature"] == blob(1)


@either("captured")
def test_a_signature_on_the_text_does_not_stand_for_a_call_that_the_client_added(thread, captured):
    if captured:
        thread.play(GEMINI, "Go.", answer(1))
    message = GEMINI.message(answer(1))
    message["parts"] += GEMINI.message(answer(2, call(1)).bare)["parts"]
    prepared = thread.prepare(GEMINI, "Go.", message, result(call(1)), keep_unknown_state=True)
    assert prepared.items[-2]["parts"][-1]["thoughtSignature"] == SENTINEL


@on_each_wire
@either("keep")
def test_a_signature_that_was_encoded_twice(thread, provider, keep):
    thread.play(provider, *LOOP)
    twice = FIRST.but(blob=base64.b64encode(FIRST.blob.encode()).decode())
    assert thread.prepare(provider, "Go.", twice, LOOP[2], keep_unknown_state=keep).is_(*LOOP)


@on_each_wire
def test_text_that_the_client_trimmed_is_the_same_text(thread, provider):
    thread.play(provider, "Go.", FIRST.but(text=f"\n\n{FIRST.text}\n"))
    assert thread.prepare(provider, *bare(*LOOP)).is_(*LOOP)


@on_each_wire
def test_a_call_removed_with_its_result(thread, provider):
    """Context pruning keeps an answer's text and state, and drops its tool traffic."""
    thread.play(provider, *LOOP)
    prepared = thread.prepare(
        provider, "Go.", FIRST.but(calls=()), "Next.", keep_unknown_state=True
    )
    assert prepared.outcomes == [fallback(provider, "carrier_changed")]
    assert FIRST.blob not in prepared


@on_each_wire
@either("keep")
def test_a_turn_stored_twice_sends_its_state_once(thread, provider, keep):
    thread.play(provider, "Go.", answer(1))
    for between in ([], ["Again."]):
        history = ("Go.", answer(1), *between, answer(1), "Next.")
        prepared = thread.prepare(provider, *history, keep_unknown_state=keep)
        assert prepared.count(blob(1)) == 1
        assert prepared.count("msg_68a1f0c2") <= 1


@on_each_wire
def test_a_thread_forked_under_a_new_id_keeps_its_state_only_on_request(thread, provider):
    prepared = thread.prepare(provider, *LOOP, keep_unknown_state=True)
    thread.capture(provider, answer(2), receipt=prepared.receipt)
    history = (*LOOP, answer(2), "Next.")
    given = (*LOOP, answer(2).bare, "Next.")
    assert thread.prepare(provider, *given, keep_unknown_state=True).is_(*history)
    assert thread.prepare(provider, *given).outcomes == ["stripped: unknown_state", RESTORED]


OTHER_CALLS = {
    "custom": {"type": "custom_tool_call", "name": "patch", "input": "*** Begin"},
    "shell": {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"]}},
    "computer": {"type": "computer_call", "action": {"type": "screenshot"}},
    "future": {"type": "teleport_call", "where": "there"},
}


@cases("made", OTHER_CALLS)
def test_reasoning_returns_before_every_kind_of_call(thread, made):
    made = made | {"call_id": call(1).id}
    output = {"type": f"{made['type']}_output", "call_id": call(1).id, "output": "Done."}
    item = made | {"id": "ctc_68a1f0c2000000000001"}
    thread.step(OPENAI, ["Go."], OPENAI.envelope([OPENAI.reasoning(FIRST), item]))
    assert thread.prepare(OPENAI, "Go.", item, output).is_(
        "Go.", OPENAI.reasoning(FIRST), item, output
    )
    assert thread.prepare(OPENAI, "Go.", made, output).outcomes == [RESTORED]
    assert thread.prepare(AZURE, "Go.", item, output).lacks(FIRST.but(thought="rs_"))


def test_a_built_in_call_is_known_by_its_action(thread):
    def patch(**operation):
        return {"type": "apply_patch_call", "call_id": call(1).id, "operation": operation}

    made = patch(type="create_file", path="a")
    output = {"type": "apply_patch_call_output", "call_id": call(1).id}
    thread.step(OPENAI, ["Go."], OPENAI.envelope([OPENAI.reasoning(FIRST), made]))
    dumped, edited = patch(type="create_file", path="a", diff=None), patch(type="delete_file")
    assert thread.prepare(OPENAI, "Go.", dumped, output).outcomes == [RESTORED]
    assert thread.prepare(OPENAI, "Go.", edited, output).outcomes == ["demoted: carrier_changed"]


@on(OPENAI, DEEPSEEK)
def test_arguments_that_are_not_json_still_identify_their_call(thread, provider):
    def cut(body):
        return json.loads(json.dumps(body).replace('1}"', '1"'))

    thread.step(provider, ["Go."], cut(provider.response(FIRST)))
    prepared = thread.prepare_body(provider, cut(provider.request(*bare(*LOOP))))
    assert prepared.body == cut(provider.request(*LOOP))


@on(OPENAI, CLAUDE)
@pytest.mark.parametrize(
    "extra", [{"status": None, "content": None}, {"index": 0}], ids=["nulls", "index"]
)
def test_fields_that_an_sdk_added_to_state_do_not_go_back(thread, provider, extra):
    thread.play(provider, *LOOP)
    items = provider.turn(FIRST)
    (items[0] if provider is OPENAI else items[0]["content"][0]).update(extra)
    assert thread.prepare(provider, "Go.", *items, LOOP[2]).is_(*LOOP)


@on(DEEPSEEK, GROQ, VLLM, MISTRAL, OPENROUTER)
@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_echoed_under_another_name_returns_under_its_own(thread, provider, field):
    thread.play(provider, *LOOP)
    renamed = provider.message(FIRST.bare) | {field: FIRST.thought}
    assert thread.prepare(provider, "Go.", renamed, LOOP[2]).is_(*LOOP)
