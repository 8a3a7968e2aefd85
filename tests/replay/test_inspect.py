"""InspectThread explains a thread without showing state."""

import time

from tests.support.conversations import CLAUDE, DEEPSEEK, GLM, answer, blob, call, result


def test_an_unknown_thread_is_empty(thread):
    assert not thread.inspect().ListFields()


def test_turns_are_listed_as_a_tree(thread):
    trunk = thread.play(
        CLAUDE, "Go.", answer(1, call(1), call(2)), result(call(1)), result(call(2))
    )
    thread.step(CLAUDE, trunk, answer(2).bare)
    thread.step(DEEPSEEK.but(url=f"{DEEPSEEK.url}/chat/completions?key=secret"), trunk, answer(3))
    reply = thread.inspect()
    size, length = len(blob(1)), len(answer(1).thought)
    assert [
        (
            turn.number,
            turn.parent,
            turn.provider,
            turn.calls,
            turn.opaque_bytes,
            turn.reasoning_length,
        )
        for turn in reply.turns
    ] == [
        (1, 0, "anthropic", 2, size, length),
        (2, 1, "anthropic", 0, 0, 0),
        (3, 1, "deepseek", 0, 0, length),
    ]
    first = reply.turns[0]
    assert (first.target.wire, first.target.account) == (CLAUDE.wire, CLAUDE.account)
    assert first.scope == reply.turns[1].scope != reply.turns[2].scope
    assert abs(first.captured_at.seconds - time.time()) < 600
    for private in ("Private thought", blob(1), "Answer", "secret", "completions"):
        assert private not in str(reply)
    assert [turn.number for turn in thread.inspect(after=2).turns] == [3]


def test_cures_are_listed_and_do_not_disturb_the_numbering(thread):
    history = thread.play(CLAUDE, "Go.", answer(1), "Next.")
    thread.recover(thread.prepare(CLAUDE, *history), "Invalid `signature` in `thinking` block")
    thread.step(CLAUDE, history, answer(2))
    reply = thread.inspect()
    assert [(turn.number, turn.parent) for turn in reply.turns] == [(1, 0), (2, 1)]
    (cure,) = reply.cures
    assert (cure.rejection, cure.cure, cure.target.model) == (
        "invalid_state",
        "quarantine",
        CLAUDE.model,
    )


def test_a_long_thread_comes_in_pages(thread):
    for number in range(1001):
        thread.capture(GLM, answer(number))
    first, second = thread.inspect(), thread.inspect(after=1000)
    assert (len(first.turns), first.has_more) == (1000, True)
    assert ([turn.number for turn in second.turns], second.has_more) == ([1001], False)
