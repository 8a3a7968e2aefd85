"""Claude's paused, compacted and resumed answers, in the shapes that its SDK defines."""

from tests.replay.support import RESTORED, either, items_of, on
from tests.support.conversations import BINDING_CLAUDE, CLAUDE, blob

USER = {"role": "user", "content": "Go."}
TEXT = {"type": "text", "text": "Found it."}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
RESULTS = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
SUMMARY = {"type": "compaction", "content": "So far: a search."}


def thinking(number):
    return {"type": "thinking", "thinking": f"Thought {number}.", "signature": blob(number)}


def said(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def prepare(thread, provider, /, *messages, **fields):
    return thread.prepare_body(provider, {"messages": list(messages), **fields})


def step(thread, provider, history, answer, /, **fields):
    """Return the answer without its state."""
    receipt = prepare(thread, provider, *history, **fields).receipt
    [public] = items_of(thread.capture(provider, answer, receipt=receipt).response)
    return public


def stream(*blocks):
    events = [{"type": "message_start", "message": said()}]
    for index, (start, delta, stop) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index, **stop},
        ]
    return [*events, {"type": "message_stop"}]


@on(CLAUDE, BINDING_CLAUDE)
@either("inline")
def test_a_paused_answer_and_its_continuation_each_keep_their_thinking(thread, provider, inline):
    answers = [said(thinking(1), SEARCH), said(RESULTS, thinking(2), TEXT)]
    paused = step(thread, provider, [USER], answers[0])
    continued = step(thread, provider, [USER, paused], answers[1])
    prepared = prepare(thread, provider, USER, *(answers if inline else [paused, continued]), USER)
    assert prepared.items == [USER, *answers, USER]
    assert prepared.outcomes == [RESTORED, RESTORED]


@on(CLAUDE, BINDING_CLAUDE)
def test_a_turn_kept_after_claudes_own_summary_keeps_its_thinking(thread, provider):
    answer = said(thinking(1), TEXT)
    public = step(thread, provider, [USER], answer)
    prepared = prepare(thread, provider, said(SUMMARY), public, USER)
    assert prepared.items == [said(SUMMARY), answer, USER]


def test_after_a_summary_the_bound_prefix_starts_at_it(thread):
    public = step(
        thread, BINDING_CLAUDE, [USER, said(SUMMARY, TEXT), USER], said(thinking(1), SEARCH)
    )
    edited = USER | {"content": "Stop."}
    trimmed = prepare(thread, BINDING_CLAUDE, said(SUMMARY, TEXT), USER, public, USER)
    changed = prepare(thread, BINDING_CLAUDE, said(SUMMARY, TEXT), edited, public, USER)
    assert (trimmed.outcomes, changed.outcomes) == ([RESTORED], ["dropped: prefix_changed"])


def test_a_stream_gives_no_figures_and_no_incomplete_block_to_the_turn(thread):
    words = {"type": "thinking_delta", "thinking": "Thought 1.", "estimated_tokens": 3}
    events = stream(
        (thinking(1) | {"thinking": ""}, words, {}),
        (TEXT | {"text": ""}, {"type": "text_delta", "text": TEXT["text"]}, {}),
        (
            {"type": "tool_use", "id": "t", "name": "f"},
            {"partial_json": '{"a'},
            {"incomplete": True},
        ),
    )
    public = step(thread, CLAUDE, [USER], events)
    assert public == said(TEXT)
    assert prepare(thread, CLAUDE, USER, public, USER).items[1] == said(thinking(1), TEXT)


def test_incomplete_thinking_is_not_in_captures_response(thread):
    cut = [{"type": "incomplete_thinking", "thinking": "Private."}]
    assert (
        b"Private" not in thread.capture(CLAUDE, said(TEXT) | {"incomplete_content": cut}).response
    )


def test_the_answer_that_a_request_resumes_goes_back_as_it_is(thread):
    history = [USER, said(thinking(1))]
    assert prepare(thread, CLAUDE, *history, resumption={"token": "t"}).items == history
    assert prepare(thread, CLAUDE, *history).items == [USER]


def test_a_fragment_of_a_history_that_claude_holds_is_not_taken_for_the_prefix(thread):
    held = {"thread": {"type": "continue"}}
    public = step(thread, BINDING_CLAUDE, [USER], said(thinking(1), TEXT), **held)
    earlier = [USER, said({"type": "text", "text": "Hello."})]
    assert prepare(thread, BINDING_CLAUDE, *earlier, USER, public, USER).outcomes == [RESTORED]
