"""What Capture returns and stores, for whole answers and for streams as providers send them."""

import json
from urllib.parse import quote

import pytest

from tests.replay.support import RESTORED, bare, cases, either, items_of, on, on_each_wire
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    CHAT_DIALECTS,
    CLAUDE,
    DEEPSEEK,
    EACH_WIRE,
    EVERY_PROVIDER,
    GEMINI,
    GEMINI_CHAT,
    LITELLM_CLAUDE,
    OPENAI,
    OPENROUTER,
    VERTEX,
    XAI,
    Call,
    answer,
    blob,
    call,
    halves,
    present,
    result,
)

FIRST = answer(1, "Let me look.", call(1), call(2))
LOOP = ("Go.", FIRST, result(call(1)), result(call(2)))


@on(*EVERY_PROVIDER)
@either("streamed")
def test_the_reply_is_the_answer_without_its_state(thread, provider, streamed):
    captured = thread.step(provider, ["Go."], FIRST, streamed=streamed)
    assert captured.reasoning == (FIRST.thought if provider.has_thought else "")
    assert FIRST.blob.encode() not in captured.response
    assert FIRST.thought.encode() not in captured.response
    assert thread.prepare(provider, "Go.", *items_of(captured.response), *LOOP[2:]).is_(*LOOP)


@on(*EACH_WIRE, DEEPSEEK)
def test_nothing_else_leaves_the_answer(thread, provider):
    usage = {"usage": {"reasoning_tokens": 2**70}}
    captured = thread.capture(provider, provider.response(FIRST) | usage)
    assert json.loads(captured.response) == provider.response(FIRST.bare) | usage


@on(*EVERY_PROVIDER)
def test_returned_events_are_the_same_answer_without_state(thread, provider):
    captured = thread.capture(provider, FIRST, streamed=True, return_events=True)
    stream = b"".join(captured.events).decode()
    secrets = [*halves(FIRST.thought), FIRST.blob[4:20], blob(999_998), blob(999_999)]
    assert not any(secret in stream for secret in secrets)
    again = thread.capture(provider, list(captured.events))
    assert (items_of(again.response), again.reasoning) == (items_of(captured.response), "")


@on_each_wire
def test_events_are_returned_only_on_request(thread, provider):
    assert not thread.capture(provider, FIRST, streamed=True).events


@on_each_wire
@either("receipts")
def test_capture_is_idempotent(thread, provider, receipts):
    receipt = thread.prepare(provider, "Go.").receipt if receipts else b""
    replies = [thread.capture(provider, FIRST, receipt=receipt) for _ in range(2)]
    assert replies[0] == replies[1]
    assert len(thread.inspect().turns) == 1
    assert thread.prepare(provider, *bare(*LOOP)).is_(*LOOP)


@on(OPENAI, CLAUDE, GEMINI, BEDROCK_CLAUDE)
def test_a_stream_cut_at_any_point_stores_nothing(thread, provider):
    events = provider.events(FIRST)
    for end in range(1, len(events) - (provider is CLAUDE)):
        assert thread.capture(provider, events[:end]).response == b"", end
    assert not thread.inspect().turns


@on(*CHAT_DIALECTS)
def test_a_chat_stream_cut_in_its_reasoning_or_arguments_stores_nothing(thread, provider):
    events = provider.events(answer(1, call(1)))
    for end in range(1, len(events) - 1):
        assert thread.capture(provider, events[:end]).response == b"", end
    assert not thread.inspect().turns


FAILURES = {
    "responses": (
        OPENAI,
        {"type": "response.failed", "response": {"status": "failed", "error": {}}},
    ),
    "responses_error": (OPENAI, {"type": "error", "code": "server_error", "message": "Oops."}),
    "anthropic": (CLAUDE, {"type": "error", "error": {"type": "overloaded_error"}}),
    "gemini": (GEMINI, {"error": {"code": 503, "message": "Overloaded."}}),
    "converse": (BEDROCK_CLAUDE, {"modelStreamErrorException": {"message": "Oops."}}),
    "chat": (DEEPSEEK, {"error": {"message": "Oops."}}),
    "openrouter": (OPENROUTER, OPENROUTER.chunk({}, "error") | {"error": {"code": 502}}),
}


@cases(("provider", "failure"), FAILURES)
def test_a_failed_stream_stores_nothing(thread, provider, failure):
    for events in ([failure], [*provider.events(FIRST)[:-1], failure, b"[DONE]"]):
        assert thread.capture(provider, events).response == b""
    assert not thread.inspect().turns


@on(*EACH_WIRE, DEEPSEEK)
@either("streamed")
def test_an_answer_that_is_only_reasoning_leaves_nothing_to_replay(thread, provider, streamed):
    thread.step(provider, ["Go."], FIRST.but(text="", calls=()), streamed=streamed)
    empty = FIRST.plain.but(text="", calls=())
    assert thread.prepare(provider, "Go.", empty, "Next.").lacks(FIRST)


def edited(provider, old, new):
    text = json.dumps(provider.events(FIRST))
    assert old in text
    return json.loads(text.replace(old, new))


def gemini_chat_events():
    """No `index`, the signature in a delta of its own, and `stop` after calls."""
    one, two = GEMINI_CHAT.message(FIRST.bare)["tool_calls"]
    calls = [one, GEMINI_CHAT.call_state(FIRST), two]
    deltas = [{"content": FIRST.text}, *({"tool_calls": [each]} for each in calls)]
    return [*map(GEMINI_CHAT.chunk, deltas), GEMINI_CHAT.chunk({}, "stop")]


def partial_arguments():
    *head, _, _, end = VERTEX.events(FIRST)
    parts = []
    for each in FIRST.calls:
        page = {"jsonPath": "$.page", "numberValue": each.arguments["page"]}
        parts += [
            {"functionCall": {"id": each.id, "name": each.name, "willContinue": True}},
            {"functionCall": {"partialArgs": [page], "willContinue": True}},
            {"functionCall": {}},
        ]
    parts[0]["thoughtSignature"] = FIRST.blob
    return [*head, *(VERTEX.chunk([part]) for part in parts), end]


def changing_ids():
    events = OPENAI.events(FIRST)
    for event in events:
        if event["type"] == "response.output_item.added":
            event["item"] = event["item"] | {"id": "provisional"}
    return events


COMPLETED_EMPTY = {"type": "response.completed", "response": OPENAI.envelope([])}
USAGE = DEEPSEEK.chunk({}) | {"choices": [], "usage": {"total_tokens": 9}}
QUIRKS = {
    "done_marker": (DEEPSEEK, [*DEEPSEEK.events(FIRST), b"[DONE]"]),
    "usage_last": (DEEPSEEK, [*DEEPSEEK.events(FIRST), USAGE]),
    "no_finish_reason": (DEEPSEEK, [*DEEPSEEK.events(FIRST)[:-1], USAGE, b"[DONE]"]),
    "null_fields": (
        DEEPSEEK,
        edited(DEEPSEEK, '{"content"', '{"reasoning_content": null, "content"'),
    ),
    "gemini_chat": (GEMINI_CHAT, gemini_chat_events()),
    "partial_arguments": (VERTEX, partial_arguments()),
    "empty_final_output": (OPENAI, [*OPENAI.events(FIRST)[:-1], COMPLETED_EMPTY]),
    "only_the_final_event": (XAI, [COMPLETED_EMPTY | {"response": XAI.response(FIRST)}]),
    "changing_ids": (OPENAI, changing_ids()),
    "pings": (CLAUDE, [e for each in CLAUDE.events(FIRST) for e in (each, {"type": "ping"})]),
    "no_block_stops": (
        BEDROCK_CLAUDE,
        [each for each in BEDROCK_CLAUDE.events(FIRST) if "contentBlockStop" not in each],
    ),
}


@cases(("provider", "events"), QUIRKS)
def test_streams_as_providers_really_send_them(thread, provider, events):
    thread.step(provider, ["Go."], events)
    assert thread.prepare(provider, *bare(*LOOP)).is_(*LOOP)


def test_partial_arguments_build_nested_values(thread):
    made = Call(None, "plan", {"steps": [{"title": "Go north", "done": False}, {"title": "Rest"}]})
    pieces = [
        {"jsonPath": "$.steps[0].title", "stringValue": "Go ", "willContinue": True},
        {"jsonPath": "$.steps[0].title", "stringValue": "north"},
        {"jsonPath": "$.steps[0].done", "boolValue": False},
        {"jsonPath": "$.steps[1].title", "stringValue": "Rest"},
    ]
    calls = [{"name": made.name}, *({"partialArgs": [piece]} for piece in pieces)]
    events = [VERTEX.chunk([{"functionCall": each | {"willContinue": True}}]) for each in calls]
    events.append(VERTEX.chunk([{"functionCall": {}}], finishReason="STOP"))
    assert items_of(thread.capture(VERTEX, events).response) == VERTEX.turn(answer(1, made).bare)


CITATION = {"title": "A source"}


@cases(
    ("provider", "event", "block"),
    {
        "anthropic": (
            CLAUDE,
            {
                "type": "content_block_delta",
                "index": 1,
                "delta": {"type": "citations_delta", "citation": CITATION},
            },
            {"type": "text", "text": "Answer 1.", "citations": [CITATION]},
        ),
        "converse": (
            BEDROCK_CLAUDE,
            {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"citation": CITATION}}},
            {"citationsContent": {"content": [{"text": "Answer 1."}], "citations": [CITATION]}},
        ),
    },
)
def test_streamed_citations_stay_with_their_text(thread, provider, event, block):
    events = provider.events(answer(1))
    events.insert(-3, event)
    captured = thread.capture(provider, events, return_events=True)
    assert thread.prepare(provider, "Go.", answer(1).bare, "Next.").outcomes == [RESTORED]
    for response in (captured.response, thread.capture(provider, list(captured.events)).response):
        assert items_of(response)[0]["content"] == [block]


def test_a_signature_under_the_vertex_key_returns_there(thread):
    thread.step(GEMINI_CHAT, ["Go."], edited(GEMINI_CHAT, '"google"', '"vertex"'))
    calls = thread.prepare(GEMINI_CHAT, *bare(*LOOP)).items[1]["tool_calls"]
    assert calls[0]["extra_content"] == {"vertex": {"thought_signature": FIRST.blob}}


@either("streamed")
def test_openrouters_details_return_in_sequence(thread, streamed):
    provider = OPENROUTER.but(model="openai/gpt-5.2")
    common = {"format": "openai-responses-v1", "index": 0}
    summary = common | {"type": "reasoning.summary", "summary": FIRST.thought}
    encrypted = [
        common | {"type": "reasoning.encrypted", "id": f"rs_{n}", "data": blob(n)} for n in (1, 2)
    ]
    message = provider.message(FIRST.bare) | {"reasoning_details": [summary, *encrypted]}
    pieces = [*(summary | {"summary": piece} for piece in halves(FIRST.thought)), *encrypted]
    events = [provider.chunk({"reasoning_details": [piece]}) for piece in pieces]
    whole = provider.envelope("", message=message, finish_reason="tool_calls")
    thread.step(provider, ["Go."], events + provider.events(FIRST.bare) if streamed else whole)
    assert thread.prepare(provider, *bare(*LOOP)).is_("Go.", message, *LOOP[2:])


@on(OPENROUTER, LITELLM_CLAUDE)
def test_a_signature_ends_its_block_in_a_gateways_stream(thread, provider):
    deltas = provider.state_deltas(answer(1)) + provider.state_deltas(answer(2))
    thread.step(provider, ["Go."], [*map(provider.chunk, deltas), *provider.events(FIRST.bare)])
    key = "reasoning_details" if provider is OPENROUTER else "thinking_blocks"
    blocks = provider.state(answer(1))[key] + provider.state(answer(2))[key]
    assert thread.prepare(provider, *bare(*LOOP)).items[1][key] == blocks


def test_a_server_tool_record_among_the_details_is_never_dropped(thread):
    record = {"type": "reasoning.server_tool_call", "tool_name": "search", "result": "Found."}
    response = OPENROUTER.response(FIRST)
    message = response["choices"][0]["message"]
    message["reasoning_details"].append(record)
    thread.step(OPENROUTER, ["Go."], response)
    prepared = thread.prepare(OPENROUTER.but(account="other"), "Go.", message, *LOOP[2:])
    assert prepared.items[1]["reasoning_details"] == [record]


@on(DEEPSEEK, GEMINI)
def test_each_of_several_choices_can_be_continued(thread, provider):
    key = "candidates" if provider is GEMINI else "choices"
    choices = [provider.response(answer(n + 1))[key][0] | {"index": n} for n in (0, 1)]
    captured = thread.step(provider, ["Go."], provider.response(answer(1)) | {key: choices})
    assert b"Private thought" not in captured.response
    for each in (answer(1), answer(2)):
        assert thread.prepare(provider, "Go.", each.bare, "Next.").is_("Go.", each, "Next.")


def test_after_a_fallback_block_only_the_later_thinking_returns(thread):
    marker = {
        "type": "fallback",
        "from": {"model": "claude-fable-5"},
        "to": {"model": CLAUDE.model},
    }
    declined = CLAUDE.message(answer(2))["content"][0]
    thinking, text = CLAUDE.message(answer(1))["content"]
    response = CLAUDE.response(answer(1)) | {"content": [declined, marker, thinking, text]}
    thread.step(CLAUDE, ["Go."], response)
    prepared = thread.prepare(
        CLAUDE, "Go.", {"role": "assistant", "content": [marker, text]}, "Next."
    )
    assert (prepared.items[1]["content"], prepared.outcomes) == (
        [marker, thinking, text],
        [RESTORED],
    )


def dropped(reason, kind="thinking_dropped"):
    return {"type": kind, "path": "messages.1.content.0", "reason": reason}


def claude_stream(at_start, at_end=None):
    events = CLAUDE.events(FIRST)
    events[0]["message"]["input_transformations"] = at_start
    events[-2] |= present(input_transformations=at_end)
    return events


REMOVED = {"type": "reasoning", "id": "rs_1", "action": "removed", "reason": "model_mismatch"}
PREFIX, MODEL = "prefix_binding_mismatch", "model_binding_mismatch"


@cases(
    ("provider", "given", "ignored"),
    {
        "openai": (OPENAI, [REMOVED] * 2, {"model_mismatch": 2}),
        "claude": (CLAUDE, [dropped(PREFIX), dropped(MODEL)], {PREFIX: 1, MODEL: 1}),
        "read_anyway": (CLAUDE, [dropped(PREFIX, "thinking_mismatch_allowed")], {}),
    },
)
def test_reasoning_that_the_provider_ignored_is_counted(thread, provider, given, ignored):
    response = provider.response(FIRST) | {"input_transformations": given}
    assert thread.capture(provider, response).ignored == ignored


@pytest.mark.parametrize(("at_end", "reason"), [(None, PREFIX), ([dropped(MODEL)], MODEL)])
def test_in_a_stream_the_last_report_of_ignored_reasoning_counts(thread, at_end, reason):
    assert thread.capture(CLAUDE, claude_stream([dropped(PREFIX)], at_end)).ignored == {reason: 1}


@on(OPENAI, DEEPSEEK, CLAUDE, GEMINI)
def test_an_error_body_stores_nothing(thread, provider):
    assert (
        thread.capture(provider, {"type": "error", "error": {"message": "Oops."}}).response == b""
    )
    assert not thread.inspect().turns


@cases(
    "response",
    {
        "blocked_prompt": {"promptFeedback": {"blockReason": "SAFETY"}},
        "no_content": {"candidates": [{"finishReason": "SAFETY"}]},
        "no_parts": {"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]},
    },
)
def test_an_answer_with_no_content_is_handed_back(thread, response):
    assert json.loads(thread.capture(GEMINI, response).response) == response


@cases(
    ("provider", "path"),
    {
        "body": (CLAUDE, "/v1/messages"),
        "gemini_url": (GEMINI, f"/models/{GEMINI.model}:streamGenerateContent?alt=sse"),
        "converse_url": (BEDROCK_CLAUDE, f"/model/{quote(BEDROCK_CLAUDE.model)}/converse"),
    },
)
@either("receipts")
def test_a_target_without_a_model_takes_it_from_the_call(thread, provider, path, receipts):
    target = provider.but(url=provider.url + path, model="").target
    receipt = thread.service.prepare(thread.id, target, provider.request("Go.")).receipt
    thread.service.capture(
        thread.id, target, provider.response(FIRST), receipt=receipt if receipts else b""
    )
    assert thread.prepare(provider, *bare(*LOOP)).is_(*LOOP)
