"""Which captured turn is this? Equal carriers, look-alikes and changed turns."""

from tests.replay.support import RESTORED, bare, cases, either, fallback, on, on_each_wire
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    CLAUDE,
    OPENAI,
    OPENROUTER,
    Answer,
    Call,
    answer,
    blob,
    call,
    result,
)

AMBIGUOUS = "dropped: ambiguous"
POLL = Call("call_0", "poll")


def done(number):
    return answer(number, "Done.")


def blobs(prepared):
    """The numbers of the answers whose opaque state is sent, in order."""
    text = str(prepared.items)
    found = [number for number in range(1, 10) for _ in range(text.count(blob(number)))]
    return sorted(found, key=lambda number: text.index(blob(number)))


def plain(*history):
    return [each.plain if isinstance(each, Answer) else each for each in history]


def play_plain(thread, provider, *history):
    """As a client that keeps no item ids."""
    for place, each in enumerate(history):
        if isinstance(each, Answer):
            thread.step(provider, plain(*history[:place]), each)
    return plain(*history)


@on_each_wire
def test_equal_answers_are_told_apart_by_what_precedes_them(thread, provider):
    history = play_plain(thread, provider, "Do.", done(1), "Do.", done(2), "Do.", done(3), "Do.")
    assert blobs(thread.prepare(provider, *history)) == [1, 2, 3]


@on_each_wire
def test_a_polling_loop_with_one_call_id(thread, provider):
    polls = [each for number in (1, 2, 3) for each in (answer(number, POLL), result(POLL, "Wait."))]
    history = play_plain(thread, provider, "Poll.", *polls)
    assert blobs(thread.prepare(provider, *history)) == [1, 2, 3]


@on_each_wire
def test_links_survive_a_trimmed_head(thread, provider):
    whole = ("A.", done(1), "B.", answer(2), "C.", done(3), "D.", done(4), "E.")
    history = play_plain(thread, provider, *whole)
    assert blobs(thread.prepare(provider, *history[2:])) == [2, 3, 4]


@on_each_wire
def test_equal_answers_with_nothing_to_tell_them_apart_are_ambiguous(thread, provider):
    thread.play(provider, "A.", done(1), "B.", done(2), receipts=False)
    prepared = thread.prepare(provider, "A.", done(1).plain, "B.")
    assert prepared.outcomes == [AMBIGUOUS]
    assert prepared.lacks(done(1), done(2))


@on_each_wire
def test_inline_state_tells_equal_answers_apart(thread, provider):
    thread.play(provider, "A.", done(1), receipts=False)
    thread.play(provider, "A.", done(2), receipts=False)
    for number in (1, 2):
        assert blobs(thread.prepare(provider, "A.", done(number).but(number=None), "B.")) == [
            number
        ]


def test_item_ids_tell_equal_answers_apart(thread):
    history = thread.play(OPENAI, "A.", done(1), "B.", done(2), "C.", receipts=False)
    assert thread.prepare(OPENAI, *bare(*history)).is_(*history)


@on_each_wire
def test_call_ids_tell_equal_calls_apart(thread, provider):
    calls = [call(number).but(arguments={}) for number in (1, 2)]
    history = [each for n, c in enumerate(calls, 1) for each in (answer(n, c), result(c))]
    thread.play(provider, "Go.", *history, receipts=False)
    assert blobs(thread.prepare(provider, "Go.", *plain(*history))) == [1, 2]


@on_each_wire
def test_of_equal_answers_to_one_request_the_first_wins(thread, provider):
    thread.play(provider, "Do.", done(1))
    thread.play(provider, "Do.", done(2))
    assert blobs(thread.prepare(provider, "Do.", done(2).plain, "Next.")) == [1]
    assert blobs(thread.prepare(provider, "Do.", done(2), "Next.")) == [2]


@on_each_wire
def test_each_branch_gets_its_own_state(thread, provider):
    trunk = play_plain(thread, provider, "Start.", answer(1))
    thread.step(provider, [*trunk, "Left."], done(2))
    thread.step(provider, [*trunk, "Right."], done(3))
    assert blobs(thread.prepare(provider, *trunk, "Left.", done(2).plain, "Next.")) == [1, 2]
    assert blobs(thread.prepare(provider, *trunk, "Right.", done(3).plain, "Next.")) == [1, 3]


@on_each_wire
@either("receipts")
def test_a_captured_turn_matches_once_in_a_request(thread, provider, receipts):
    thread.play(provider, "A.", done(1), receipts=receipts)
    prepared = thread.prepare(provider, "A.", done(1).plain, "B.", done(1).plain, "C.")
    assert (prepared.outcomes, blobs(prepared)) == ([RESTORED, AMBIGUOUS], [1])


@on_each_wire
def test_an_earlier_look_alike_does_not_take_a_later_answers_state(thread, provider):
    missed = ["A.", done(1).plain, "B."]
    thread.step(provider, missed, done(2))
    prepared = thread.prepare(provider, *missed, done(2).plain, "C.")
    assert prepared.outcomes == [AMBIGUOUS, RESTORED]
    assert prepared.items[:3] == provider.items(*missed)


@on_each_wire
@either("keep")
def test_a_look_alike_with_uncaptured_state_is_unknown(thread, provider, keep):
    thread.play(provider, "A.", done(1))
    prepared = thread.prepare(provider, "B.", done(2), "C.", keep_unknown_state=keep)
    assert prepared.outcomes == [f"{'kept' if keep else 'stripped'}: unknown_state"]
    assert blobs(prepared) == ([2] if keep else [])


@on_each_wire
def test_position_alone_is_no_evidence(thread, provider):
    thread.play(provider, "Go.", answer(1))
    history = ("Go.", answer(1, "Rewritten by the user.").plain, "Next.")
    prepared = thread.prepare(provider, *history)
    assert prepared.is_(*history)
    assert prepared.outcomes == []


FIRST = answer(1, "Let me look.", call(1), call(2))
CHANGES = {
    "text": FIRST.plain.but(text="Edited."),
    "arguments": FIRST.plain.but(calls=(call(1).but(arguments={"page": 9}), call(2))),
    "name": FIRST.plain.but(calls=(call(1).but(name="renamed"), call(2))),
    "call_removed": FIRST.plain.but(calls=(call(2),)),
    "calls_reordered": FIRST.plain.but(calls=(call(2), call(1))),
    "ids_replaced": FIRST.plain.but(calls=(call(1).but(id="a1"), call(2).but(id="a2"))),
    "all_but_the_state": FIRST.but(number=None, text="Edited.", calls=(call(3),)),
}


@on_each_wire
@cases("changed", CHANGES)
def test_a_changed_turn_is_recognised_and_falls_back(thread, provider, changed):
    thread.play(provider, "Go.", FIRST)
    history = ("Go.", changed, *map(result, changed.calls))
    for keep in (False, True):
        prepared = thread.prepare(provider, *history, keep_unknown_state=keep)
        assert prepared.outcomes == [fallback(provider, "carrier_changed")]
        assert FIRST.blob not in prepared
        assert (FIRST.thought in prepared.spoken) == ("claude" not in provider.model)
        assert prepared.spoken.endswith(changed.text)


def test_a_changed_turn_is_recognised_by_its_item_id(thread):
    thread.play(OPENAI, "Go.", answer(1))
    prepared = thread.prepare(OPENAI, "Go.", answer(1, "Edited.").bare, "Next.")
    assert prepared.outcomes == ["demoted: carrier_changed"]
    assert "msg_" not in prepared


@on_each_wire
def test_a_reused_call_id_is_no_evidence(thread, provider):
    history = play_plain(thread, provider, "Go.", answer(1, POLL), result(POLL))
    other = Call(POLL.id, "write", {"path": "a.txt"})
    prepared = thread.prepare(provider, *history, answer(2, other).plain, result(other))
    assert (prepared.outcomes, prepared.count(answer(1).thought)) == ([RESTORED], 1)


@on_each_wire
@either("inline")
def test_one_run_of_assistant_items_may_hold_several_turns(thread, provider, inline):
    history = thread.play(provider, "Go.", answer(1), answer(2, call(1)), result(call(1)))
    prepared = thread.prepare(provider, *(history if inline else bare(*history)))
    assert prepared.is_(*history)
    assert prepared.outcomes == [RESTORED] * 2


@on(OPENAI, OPENROUTER, CLAUDE, BEDROCK_CLAUDE)
@cases("own", {"text": answer(2, "A note.").plain, "call": answer(2, call(2)).plain})
def test_client_made_items_may_follow_a_text_turn(thread, provider, own):
    thread.play(provider, "Go.", answer(1))
    rest = (own, *map(result, own.calls), "Next.")
    prepared = thread.prepare(provider, "Go.", answer(1).bare, *rest)
    assert (prepared.outcomes, blobs(prepared)) == ([RESTORED], [1])
    assert prepared.items[-len(rest) :] == provider.items(*rest)


@on_each_wire
def test_state_that_sits_on_another_turn_goes_home(thread, provider):
    first, second = answer(1, call(1)), answer(2, call(2))
    history = thread.play(provider, "Go.", first, result(call(1)), second, result(call(2)))
    stale = second.but(thought=first.thought, blob=first.blob)
    prepared = thread.prepare(provider, "Go.", first.bare, result(call(1)), stale, result(call(2)))
    assert prepared.is_(*history)


@on_each_wire
def test_a_stateless_twin_is_captured_too(thread, provider):
    history = play_plain(thread, provider, "A.", done(1).bare, "B.", done(2), "C.")
    prepared = thread.prepare(provider, *history)
    assert prepared.outcomes == [RESTORED]
    assert prepared.items[:3] == provider.items(*history[:3])


@on_each_wire
def test_a_late_capture_is_seen_by_the_next_prepare(thread, provider):
    receipt = thread.prepare(provider, "Go.").receipt
    history = ("Go.", answer(1), "Next.")
    assert thread.prepare(provider, *bare(*history)).outcomes == []
    thread.capture(provider, answer(1), receipt=receipt)
    assert thread.prepare(provider, *bare(*history)).is_(*history)
