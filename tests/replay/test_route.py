"""Route keeps an open tool loop on the target that began it."""

from tests.replay.support import bare, cases, either, on_each_wire, refused
from tests.support.conversations import (
    AZURE,
    BINDING_CLAUDE,
    CLAUDE,
    GEMINI,
    KIMI,
    OPENAI,
    answer,
    blob,
    call,
    result,
)
from tests.support.service import encode

LOOP = ("Go.", answer(1, call(1), call(2)), result(call(1)), result(call(2)))


def route(thread, provider, history, candidates, **fields):
    return thread.service.call(
        "Route",
        thread_id=thread.id,
        wire=provider.wire,
        request=encode(provider.request(*history, **fields)),
        candidates=[each.target for each in candidates],
    )


def pinned(*arguments, **fields):
    reply = route(*arguments, **fields)
    return reply.pinned if reply.HasField("pinned") else None


@on_each_wire
@cases("history", {"inline": LOOP, "bare": bare(*LOOP), "partly_answered": bare(*LOOP[:3])})
def test_a_tool_result_pins_the_target_that_made_the_call(thread, provider, history):
    thread.play(provider, *LOOP)
    other = provider.but(account="other")
    assert pinned(thread, provider, history, [provider, other]) == 0
    assert pinned(thread, provider, history, [other, KIMI, provider]) == 2
    assert pinned(thread, provider, history, [other, KIMI]) is None


@on_each_wire
@cases("ending", {"after_an_answer": (answer(2), "Next."), "interrupting": ("Stop.",)})
def test_a_new_user_message_is_never_pinned(thread, provider, ending):
    history = thread.play(provider, *LOOP, *ending)
    assert pinned(thread, provider, bare(*history), [provider]) is None


@on_each_wire
def test_side_calls_do_not_disturb_the_pin(thread, provider):
    thread.play(provider, *LOOP)
    side = thread.play(KIMI, "Write a title.", answer(2, call(3)), result(call(3)))
    assert pinned(thread, provider, bare(*LOOP), [KIMI, provider]) == 1
    assert pinned(thread, KIMI, bare(*side), [KIMI, provider]) == 0


@on_each_wire
@either("stateless")
def test_the_last_call_decides(thread, provider, stateless):
    other, last = provider.but(account="other"), answer(2, call(3))
    thread.play(provider, *LOOP)
    thread.step(other, LOOP, last.bare if stateless else last)
    assert pinned(thread, provider, bare(*LOOP, last, result(call(3))), [provider, other]) == 1


@on_each_wire
def test_a_call_that_was_never_captured_pins_nothing(thread, provider):
    thread.play(provider, *LOOP)
    history = bare(*LOOP, answer(2, call(3)), result(call(3)))
    assert pinned(thread, provider, history, [provider]) is None


def test_a_result_alone_pins_the_target_that_keeps_the_history(thread):
    thread.play(OPENAI, *LOOP, store=True)
    assert pinned(thread, OPENAI, LOOP[2:], [AZURE, OPENAI], previous_response_id="resp_1") == 1


def test_the_request_may_be_on_another_wire_than_the_pinned_target(thread):
    thread.play(OPENAI, *LOOP)
    assert pinned(thread, CLAUDE, bare(*LOOP), [CLAUDE, OPENAI]) == 1


def test_the_very_model_is_pinned_among_others_of_its_scope(thread):
    thread.play(CLAUDE, *LOOP)
    assert pinned(thread, CLAUDE, bare(*LOOP), [BINDING_CLAUDE, CLAUDE]) == 1


def test_each_candidate_is_told_what_it_would_keep(thread):
    history = ("One?", answer(1), "Two?", answer(2), "Three?", answer(3), "Four?")
    thread.play(CLAUDE, *history[:4])
    thread.step(GEMINI, history[:5], answer(3))
    fits = route(thread, CLAUDE, bare(*history), [CLAUDE, GEMINI, OPENAI]).fits
    assert [(fit.kept_turns, fit.lost_turns) for fit in fits] == [(2, 1), (1, 2), (0, 3)]
    assert fits[0].kept_bytes > fits[1].kept_bytes > fits[2].kept_bytes == 0
    assert all(fit.usable for fit in fits)


def test_a_candidate_that_cannot_read_the_compaction_is_not_usable(thread):
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": blob(9)}
    thread.step(OPENAI, ["Go."], OPENAI.envelope([compaction]))
    fits = route(thread, OPENAI, [compaction, "Next."], [OPENAI, AZURE, CLAUDE]).fits
    assert [fit.usable for fit in fits] == [True, False, False]


@cases(
    ("candidates", "field"),
    {"none": ([], "candidates"), "no_url": ([OPENAI, AZURE.but(url="")], "candidates[1].url")},
)
def test_bad_candidates_are_named(thread, candidates, field):
    with refused("INVALID_FIELD") as caught:
        route(thread, OPENAI, LOOP, candidates)
    assert field in caught.value.details()


def test_a_call_that_was_never_captured_is_not_pinned_to_the_turn_before_it(thread):
    thread.play(OPENAI, "Go.", answer(1))
    history = bare("Go.", answer(1), answer(2, call(2)), result(call(2)))
    assert not route(thread, OPENAI, history, [AZURE, OPENAI]).HasField("pinned")


def test_a_late_result_is_pinned_to_the_target_that_made_its_call(thread):
    first, second = answer(1, call(1)), answer(2, call(2))
    thread.step(OPENAI, ["Go."], first)
    thread.step(AZURE, ["Go.", first, "Meanwhile."], second)
    history = bare("Go.", first, "Meanwhile.", second, result(call(2)), result(call(1)))
    assert route(thread, OPENAI, history, [AZURE, OPENAI]).pinned == 1
