"""Reported failures on the wire of Chat Completions."""

from concurrent.futures import ThreadPoolExecutor

from tests.replay.reports.histories import A1, A2, C1, CALLS, LOOP, T1
from tests.replay.support import Thread, bare, either, on, refused
from tests.support.conversations import (
    DEEPSEEK,
    GEMINI_CHAT,
    GROQ,
    LITELLM_GEMINI,
    OPENROUTER,
    UNKNOWN_CHAT,
    Call,
    answer,
    result,
)


def test_a_framework_that_keeps_only_standard_fields(thread):
    """https://github.com/n8n-io/n8n/issues/29661"""
    history = thread.play(DEEPSEEK, *LOOP, A2, "U2")
    assert thread.prepare(DEEPSEEK, *bare(*history)).is_(*history)


@either("streamed")
def test_empty_reasoning_omitted_by_the_client(thread, streamed):
    """https://github.com/craft-ai-agents/craft-agents-oss/issues/703"""
    thread.play(DEEPSEEK, "U0", A2, "U1", CALLS.but(thought=""), streamed=streamed)
    prepared = thread.prepare(DEEPSEEK, *bare("U0", A2, *LOOP))
    assert prepared.is_("U0", A2, "U1", CALLS.but(thought=" "), T1)
    assert prepared.repairs == ["placeholder"]


@on(GEMINI_CHAT, LITELLM_GEMINI)
def test_a_fallback_from_gemini_into_deepseek(thread, provider):
    """https://github.com/mnfst/llm-gateway/issues/2219"""
    thread.play(provider, *LOOP)
    prepared = thread.prepare(DEEPSEEK, *provider.items(*LOOP), keep_unknown_state=True)
    assert prepared.is_("U1", CALLS.but(thought=" "), T1)
    assert prepared.repairs == ["placeholder"]


def test_an_endpoint_that_refuses_reasoning_content(thread):
    """https://github.com/janhq/jan/issues/8136"""
    echoed = DEEPSEEK.items(*LOOP)
    rejected = thread.prepare(UNKNOWN_CHAT, *echoed)
    assert thread.recover(rejected, "property 'reasoning_content' is unsupported") == "retry"
    assert "reasoning_content" not in thread.prepare(UNKNOWN_CHAT, *echoed)
    thread.play(GROQ, *LOOP)
    assert thread.prepare(GROQ, *echoed).is_(*LOOP)


def test_concurrent_threads_with_the_same_call_id(service, thread_id):
    """https://github.com/lidge-jun/opencodex/pull/1474"""

    def converse(number):
        thread, made = Thread(service, f"{thread_id}/{number}"), Call("call_1")
        history = thread.play(DEEPSEEK, "U1", answer(number, made), result(made))
        return thread.prepare(DEEPSEEK, *bare(*history)).is_(*history)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(converse, range(32)))
    with refused("INVALID_FIELD"):
        Thread(service, "").prepare(DEEPSEEK, "U1")


def test_arguments_serialised_again(thread):
    """https://github.com/OpenRouterTeam/ai-sdk-provider/issues/171"""

    def loop(**arguments):
        return ("U1", answer(1, C1.but(arguments=arguments)), T1)

    thread.play(OPENROUTER, *loop(b=2, a=1))
    assert thread.prepare(OPENROUTER, *bare(*loop(a=1, b=2))).is_(*loop(a=1, b=2))
    assert thread.prepare(OPENROUTER, *loop(a=1, b=3)).is_(*bare(*loop(a=1, b=3)))


def test_nul_and_a_lone_surrogate_in_reasoning(thread):
    """https://github.com/THU-MAIC/OpenMAIC/issues/1493"""
    history = thread.play(DEEPSEEK, "U1", A1.but(thought="\0 \ud83d 😀"), "U2")
    assert thread.prepare(DEEPSEEK, *bare(*history)).is_(*history)


@either("keep")
def test_thousands_of_deltas_saved_beside_the_joined_text(thread, keep):
    """https://github.com/earendil-works/pi/issues/9097"""
    provider = OPENROUTER.but(model="deepseek/deepseek-v4-pro")
    words = [f"word{number} " for number in range(3000)]
    details = [
        {"type": "reasoning.text", "format": "unknown", "index": 0, "text": w} for w in words
    ]
    deltas = [{"reasoning": each["text"], "reasoning_details": [each]} for each in details]
    thread.step(provider, ["U1"], [*map(provider.chunk, deltas), *provider.events(A1.bare)])
    saved = provider.message(A1.bare) | {"reasoning": "".join(words), "reasoning_details": details}
    prepared = thread.prepare(provider, "U1", saved, "U2", keep_unknown_state=keep)
    assert prepared.count("".join(words)) == prepared.count("word7 ") == 1


def test_huge_state_round_trips_or_is_refused_whole(thread):
    """https://github.com/earendil-works/pi/issues/9097"""
    history = thread.play(OPENROUTER, "U" * 3_000_000, A1.but(blob="QUJD" * 500_000), "U2")
    for given in (history, bare(*history)):
        assert thread.prepare(OPENROUTER, *given).is_(*history)
    with refused("LIMIT_EXCEEDED"):
        thread.capture(OPENROUTER, A2.but(blob="QUJD" * (17 << 20)))
    assert len(thread.inspect().turns) == 1
