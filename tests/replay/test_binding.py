"""Newer Claude models bind thinking to everything before it, and to the thinking it followed."""

import json

from tests.replay.support import RESTORED, bare, cases, either, on
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    BINDING_CLAUDE,
    EACH_WIRE,
    GEMINI,
    LITELLM_CLAUDE,
    OPENROUTER,
    answer,
    call,
    result,
)

CHANGED = "dropped: prefix_changed"
HISTORY = ("One?", answer(1), "Two?", answer(2), "Three?", answer(3), "Four?")
TOOL = {"name": "look_up", "input_schema": {"type": "object"}}
SETTINGS = {"system": "Be brief.", "tools": [TOOL]}
CACHED = {"cache_control": {"type": "ephemeral"}}
CONVERSE = BEDROCK_CLAUDE.but(model="us.anthropic.claude-opus-5-6")

on_each_route = on(
    BINDING_CLAUDE,
    CONVERSE,
    OPENROUTER.but(model="anthropic/claude-opus-5.6"),
    LITELLM_CLAUDE.but(model="claude-fable-5-2"),
)


def outcomes(thread, provider, *history, **fields):
    return thread.prepare_body(provider, provider.request(*bare(*history), **fields)).outcomes


@on_each_route
def test_an_edit_invalidates_the_thinking_after_it(thread, provider):
    thread.play(provider, *HISTORY)
    edited = (*HISTORY[:2], "Two, edited?", *HISTORY[3:])
    prepared = thread.prepare(provider, *edited, keep_unknown_state=True)
    assert prepared.outcomes == [RESTORED, CHANGED, CHANGED]
    assert prepared.lacks(answer(2), answer(3))

    thread.step(provider, edited, answer(4))
    assert outcomes(thread, provider, *edited, answer(4), "Five?") == [*prepared.outcomes, RESTORED]
    assert outcomes(thread, provider, *HISTORY) == [RESTORED] * 3


@on_each_route
def test_a_changed_tool_result_is_an_edit(thread, provider):
    history = ["Go.", answer(1, call(1)), result(call(1)), answer(2), "Next."]
    thread.play(provider, *history)
    history[2] = result(call(1), "[cleared]")
    assert outcomes(thread, provider, *history) == [RESTORED, CHANGED]


@on_each_route
def test_a_trimmed_head_is_an_edit(thread, provider):
    thread.play(provider, *HISTORY)
    assert outcomes(thread, provider, *HISTORY[2:]) == [CHANGED] * 2


@cases(
    ("fields", "outcome"),
    {
        "system": ({"system": "Be thorough."}, CHANGED),
        "tool_added": ({"tools": [TOOL, TOOL | {"name": "write"}]}, CHANGED),
        "tool_edited": ({"tools": [TOOL | {"description": "Looks."}]}, CHANGED),
        "parameters": (
            {"max_tokens": 5, "tool_choice": {"type": "none"}, "stream": True},
            RESTORED,
        ),
        "key_order": ({"tools": [dict(reversed(TOOL.items()))]}, RESTORED),
        "cached_tool": ({"tools": [TOOL | CACHED]}, RESTORED),
        "cached_system": ({"system": [{"type": "text", "text": "Be brief."} | CACHED]}, RESTORED),
        "deferred_tool": ({"tools": [TOOL, TOOL | {"name": "x", "defer_loading": True}]}, RESTORED),
    },
)
def test_what_counts_outside_the_messages(thread, fields, outcome):
    thread.play(BINDING_CLAUDE, *HISTORY, **SETTINGS)
    assert outcomes(thread, BINDING_CLAUDE, *HISTORY, **SETTINGS | fields) == [outcome] * 3


def test_a_deferred_tool_counts_once_it_is_referenced(thread):
    deferred = TOOL | {"name": "write", "defer_loading": True}
    found = result(call(1), [{"type": "tool_reference", "tool_name": "write"}])
    history = ("Go.", answer(1, call(1)), found, answer(2), "Next.")
    thread.play(BINDING_CLAUDE, *history, tools=[TOOL, deferred])
    tools = [TOOL, deferred | {"description": "Edited."}]
    assert outcomes(thread, BINDING_CLAUDE, *history, tools=tools) == [RESTORED, CHANGED]


def test_a_tool_argument_named_cache_control_is_content(thread):
    def tools(kind):
        return [TOOL | {"input_schema": {"properties": {"cache_control": {"type": kind}}}}]

    thread.play(BINDING_CLAUDE, *HISTORY[:2], tools=tools("string"))
    assert outcomes(thread, BINDING_CLAUDE, *HISTORY[:3], tools=tools("number")) == [CHANGED]


@cases(
    ("provider", "opening"),
    {
        "cache_control": (BINDING_CLAUDE, [{"type": "text", "text": "One?"} | CACHED]),
        "cache_point": (CONVERSE, [{"text": "One?"}, {"cachePoint": {"type": "default"}}]),
    },
)
def test_formatting_and_cache_markers_do_not_count(thread, provider, opening):
    thread.play(provider, *HISTORY)
    body = provider.request({"role": "user", "content": opening}, *bare(*HISTORY[1:]))
    respelt = json.dumps(body, indent=2, sort_keys=True).encode()
    assert thread.prepare_body(provider, respelt).outcomes == [RESTORED] * 3


@cases(
    "fields",
    {"system": {"system": [{"text": "Be brief."}]}, "tools": {"toolConfig": {"tools": [TOOL]}}},
)
def test_converse_has_its_own_system_and_tools(thread, fields):
    thread.play(CONVERSE, *HISTORY)
    assert outcomes(thread, CONVERSE, *HISTORY, **fields) == [CHANGED] * 3


@on_each_route
def test_thinking_cannot_follow_thinking_that_it_never_saw(thread, provider):
    """The second answer was given while the first one's Capture was still on its way."""
    late = thread.prepare(provider, "One?").receipt
    thread.step(provider, HISTORY[:3], answer(2))
    assert outcomes(thread, provider, *HISTORY[:5]) == [RESTORED]
    thread.capture(provider, answer(1), receipt=late)
    assert outcomes(thread, provider, *HISTORY[:5]) == [RESTORED, CHANGED]


def inline_step(thread, history, reply, **options):
    receipt = thread.prepare(BINDING_CLAUDE, *history, keep_unknown_state=True, **options).receipt
    thread.capture(BINDING_CLAUDE, reply, receipt=receipt)


def test_a_gap_in_the_chain_invalidates_what_follows(thread):
    thread.play(BINDING_CLAUDE, *HISTORY[:2])
    inline_step(thread, HISTORY[:5], answer(3))
    kept = thread.prepare(BINDING_CLAUDE, *HISTORY, keep_unknown_state=True)
    assert kept.outcomes == [RESTORED, "kept: unknown_state", RESTORED]
    stripped = thread.prepare(BINDING_CLAUDE, *HISTORY)
    assert stripped.outcomes == [RESTORED, "stripped: unknown_state", CHANGED]


def test_leaving_out_the_oldest_thinking_is_valid(thread):
    inline_step(thread, HISTORY[:3], answer(2))
    prepared = thread.prepare(BINDING_CLAUDE, *HISTORY[:5])
    assert prepared.outcomes == ["stripped: unknown_state", RESTORED]


@either("inline")
def test_an_observed_request_records_the_chain_that_was_really_sent(thread, inline):
    thread.play(BINDING_CLAUDE, *HISTORY[:2])
    inline_step(thread, HISTORY[:3] if inline else bare(*HISTORY[:3]), answer(2), observe=True)
    second = RESTORED if inline else CHANGED
    assert outcomes(thread, BINDING_CLAUDE, *HISTORY[:5]) == [RESTORED, second]


@cases(("emptied", "outcome"), {"intact": (False, RESTORED), "emptied": (True, CHANGED)})
def test_hosted_items_before_the_last_thinking_count(thread, emptied, outcome):
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    found = {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_1",
        "content": [{"url": "a"}],
    }
    thinking, text = BINDING_CLAUDE.message(answer(1))["content"]
    response = BINDING_CLAUDE.response(answer(1)) | {"content": [use, found, thinking, text]}
    thread.step(BINDING_CLAUDE, ["Go."], response)
    content = [use, found | {"content": []} if emptied else found, text]
    message = {"role": "assistant", "content": content}
    assert outcomes(thread, BINDING_CLAUDE, "Go.", message, "Next.") == [outcome]


def test_another_providers_turn_does_not_break_the_chain(thread):
    thread.play(BINDING_CLAUDE, *HISTORY[:2])
    thread.step(GEMINI, HISTORY[:3], answer(2))
    thread.step(BINDING_CLAUDE, HISTORY[:5], answer(3))
    expected = [RESTORED, "dropped: issuer_mismatch", RESTORED]
    assert outcomes(thread, BINDING_CLAUDE, *HISTORY) == expected


@on_each_route
def test_a_turn_captured_without_a_receipt_is_not_checked(thread, provider):
    thread.play(provider, *HISTORY, receipts=False)
    assert outcomes(thread, provider, "Edited?", *HISTORY[1:]) == [RESTORED] * 3


@on(*EACH_WIRE)
def test_other_models_do_not_bind(thread, provider):
    thread.play(provider, *HISTORY)
    assert outcomes(thread, provider, "Edited?", *HISTORY[1:]) == [RESTORED] * 3
