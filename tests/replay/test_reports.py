"""Failures that users of other software reported, each reduced to a small history.

The causes are the reporters' own diagnoses. The other files here test each kind on every wire.
"""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import pytest

from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage import StoreSettings, open_store
from tests.replay.support import RESTORED, Thread, bare, either, on, refused
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    BEDROCK_MINIMAX,
    BEDROCK_R1,
    BINDING_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    GEMINI,
    GEMINI_CHAT,
    GROQ,
    LITELLM_GEMINI,
    OPENAI,
    OPENROUTER,
    SENTINEL,
    UNKNOWN_CHAT,
    Answer,
    Call,
    answer,
    blob,
    call,
    result,
)
from tests.support.postgres import sql
from tests.support.service import Service, encode

A1, A2, A3, A4 = map(answer, (1, 2, 3, 4))
C1, C2, C3 = map(call, (1, 2, 3))
T1, T2, T3 = map(result, (C1, C2, C3))
CALLS = answer(1, C1)
LOOP = ("U1", CALLS, T1)
SENTINEL_LOOP = ("U1", CALLS.bare.but(blob=SENTINEL), T1)
BAD_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block"
BAD_CIPHERTEXT = {
    "error": {
        "code": "invalid_encrypted_content",
        "message": "Encrypted content organization_id did not match the target organization.",
    }
}


@pytest.fixture(scope="module")
def own_service(postgres, tmp_path_factory):
    """A server that may be killed, with a known database, a scope split and every log line."""
    profiles = tmp_path_factory.mktemp("reports") / "profiles.toml"
    profiles.write_text('[[profile]]\nmodels = ["claude-opus-4-8"]\nscope = "apart"\n')
    options = ("--profiles", profiles, "--log-level", "debug")
    with Service(*options, database_url=postgres.create_database()) as running:
        yield running


@pytest.fixture
def own_thread(own_service, thread_id):
    return Thread(own_service, thread_id)


# Anthropic Messages


@either("keep")
def test_geminis_thought_rewritten_as_claudes_thinking(thread, keep):
    """https://github.com/cline/cline/issues/7620"""
    history = thread.play(GEMINI, "U1", A1, "U2")
    prepared = thread.prepare(CLAUDE, *history, keep_unknown_state=keep)
    assert prepared.is_(*bare(*history))
    assert prepared.outcomes == ["dropped: issuer_mismatch"]
    assert thread.prepare(GEMINI, *bare(*history)).is_(*history)


def test_a_switch_between_claude_models(thread, own_thread):
    """https://github.com/vybestack/llxprt-code/issues/2335"""
    other, history = CLAUDE.but(model="claude-opus-4-8"), ("U1", A1, "U2", A2, "U3")
    for each in (thread, own_thread):
        each.step(CLAUDE, history[:1], A1)
        each.step(other, history[:3], A2)
    assert thread.prepare(CLAUDE, *history).is_(*history)
    assert own_thread.prepare(other, *history).is_("U1", A1.bare, "U2", A2, "U3")
    assert own_thread.prepare(CLAUDE, *history).is_("U1", A1, "U2", A2.bare, "U3")


@either("captured")
def test_a_thread_wedged_on_a_refused_signature(thread, captured):
    """https://github.com/openclaw/openclaw/issues/95627"""
    if captured:
        thread.play(CLAUDE, *LOOP)
    rejected = thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True)
    assert thread.recover(rejected, "Rate limit reached.", 429) == "unrelated"
    assert thread.recover(rejected, "max_tokens: Field required") == "unrelated"
    assert thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True).is_(*LOOP)

    assert thread.recover(rejected, BAD_SIGNATURE) == "retry"
    retry = thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True)
    assert retry.is_(*bare(*LOOP))
    assert thread.recover(rejected, BAD_SIGNATURE) == "retry"
    assert thread.recover(retry, BAD_SIGNATURE) == "give_up"


def test_a_summary_replaces_the_prefix_of_bound_thinking(thread):
    """https://github.com/earendil-works/pi/issues/9391"""
    thread.play(BINDING_CLAUDE, "U1", A1, "U2", A2, "U3", A3)
    prepared = thread.prepare(BINDING_CLAUDE, "Summary", A3, "U4")
    assert prepared.is_("Summary", A3.bare, "U4")
    assert prepared.outcomes == ["dropped: prefix_changed"]
    assert prepared.reply.outcomes[0].is_new

    thread.capture(BINDING_CLAUDE, A4, receipt=prepared.receipt)
    prepared = thread.prepare(BINDING_CLAUDE, "Summary", A3, "U4", A4.bare, "U5")
    assert prepared.is_("Summary", A3.bare, "U4", A4, "U5")
    assert not prepared.reply.outcomes[0].is_new


@either("keep")
def test_an_interrupted_reply_and_an_edit(thread, keep):
    """https://github.com/zed-industries/zed/issues/48872"""
    thread.play(CLAUDE, "U1", A1)
    thread.step(CLAUDE, ("U1", A1, "U2"), CLAUDE.events(A2)[:4])
    fragment = A2.but(text="", blob="")
    for tail in (["U2, edited"], ["U2", fragment, "U2, edited"]):
        prepared = thread.prepare(CLAUDE, "U1", A1.bare, *tail, keep_unknown_state=keep)
        assert prepared.is_("U1", A1, *(each for each in tail if each != fragment))


def test_rewind_and_regenerate(thread):
    """https://github.com/lbjlaq/Antigravity-Manager/pull/1094"""
    trunk = thread.play(CLAUDE, "U1", A1, "U2")
    for each in (A2, A3, A4.but(text=A2.text)):
        thread.step(CLAUDE, trunk, each)
    for each in (A3, A2):
        assert thread.prepare(CLAUDE, *bare(*trunk, each), "U3").is_(*trunk, each, "U3")


@pytest.mark.parametrize("calls", [(C1,), (C1, C2)], ids=["one_call", "parallel_calls"])
@either("keep")
def test_thinking_stored_alone_and_copied_to_each_call(thread, calls, keep):
    """https://github.com/aaif-goose/goose/issues/10331"""
    whole = answer(1, *calls)
    thread.play(CLAUDE, "U1", whole)
    copies = [each for c in calls for each in (answer(1, c), result(c))]
    prepared = thread.prepare(CLAUDE, "U1", whole.but(calls=()), *copies, keep_unknown_state=keep)
    assert prepared.is_("U1", whole, *map(result, calls))


@either("captured")
def test_empty_thinking_replayed_without_its_key(thread, captured):
    """https://github.com/langchain-ai/langchain/issues/38638"""
    empty = CALLS.but(thought="")
    if captured:
        thread.play(CLAUDE, "U1", empty, streamed=True)
    message = CLAUDE.message(empty)
    del message["content"][0]["thinking"]
    prepared = thread.prepare(CLAUDE, "U1", message, T1, keep_unknown_state=True)
    assert prepared.is_("U1", empty, T1)


def test_thinking_removed_once_the_loop_is_over(thread):
    """https://github.com/zeroclaw-labs/zeroclaw/issues/10786"""
    history = thread.play(CLAUDE, *LOOP, A2, "U2")
    during = thread.prepare(CLAUDE, *LOOP)
    after, again = (thread.prepare(CLAUDE, *bare(*history)) for _ in range(2))
    assert after.items[:3] == during.items
    assert after.reply.request == again.reply.request


@either("tagged")
def test_foreign_reasoning_never_reaches_claude_as_tagged_text(thread, tagged):
    """https://github.com/pydantic/pydantic-ai/pull/6692"""
    history = thread.play(
        DEEPSEEK, *(each for n in range(6) for each in (f"U{n}", answer(n))), "U6"
    )
    given = [
        each.bare.but(text=f"<think>\n{each.thought}\n</think>\n{each.text}")
        if isinstance(each, Answer)
        else each
        for each in history
    ]
    prepared = thread.prepare(CLAUDE, *(given if tagged else bare(*history)), never_demote=False)
    assert prepared.is_(*bare(*history))
    assert prepared.outcomes == ["dropped: issuer_mismatch"] * 6


def test_a_refusal_to_continue_from_reasoning_is_not_worked_around(thread):
    """https://github.com/can1357/oh-my-pi/issues/7241"""
    history = thread.play(DEEPSEEK, "U1", A1, "U2")
    prepared = thread.prepare(CLAUDE, "U1", A1.but(blob=None), "U2")
    assert prepared.is_(*bare(*history))
    refusal = {"stop_reason": "refusal", "stop_details": {"category": "reasoning_extraction"}}
    assert thread.recover(prepared, refusal, 200) == "give_up"


@either("keep")
def test_a_hand_off_from_bedrock_to_anthropic(thread, keep):
    """https://github.com/LibreChat-AI/agents/pull/243"""
    thread.play(BEDROCK_CLAUDE, *LOOP)
    message = CLAUDE.message(CALLS.bare)
    message["content"].insert(0, BEDROCK_CLAUDE.message(CALLS)["content"][0])
    prepared = thread.prepare(CLAUDE, "U1", message, T1, keep_unknown_state=keep)
    assert prepared.is_(*bare(*LOOP))
    assert prepared.outcomes == ["dropped: issuer_mismatch"]


# OpenAI Responses


@either("declared")
def test_a_thread_reopened_under_another_organisation(thread, declared):
    """https://github.com/openai/codex/issues/13724"""
    history = thread.play(OPENAI, "U1", A1, "U2")
    provider = OPENAI.but(account="Y") if declared else OPENAI
    if not declared:
        assert thread.recover(thread.prepare(OPENAI, *history), BAD_CIPHERTEXT) == "retry"
    prepared = thread.prepare(provider, *history)
    thread.capture(provider, A2, receipt=prepared.receipt)
    later = thread.prepare(provider, *history, A2.bare, "U3")
    for each in (prepared, later):
        assert A1.blob not in each
        assert OPENAI.reasoning(A1)["id"] not in each
    assert later.items == prepared.items + OPENAI.items(A2, "U3")


def test_a_compaction_that_can_no_longer_be_read(thread):
    """https://github.com/openai/codex/issues/36704"""
    compaction = {"type": "compaction", "id": "cmp_68a1f0c2", "encrypted_content": blob(1)}
    thread.step(OPENAI, ["U1"], OPENAI.envelope([compaction]))
    receipt = thread.prepare(OPENAI, compaction, "U5").receipt
    error = {"code": "invalid_encrypted_content", "message": "Item cmp_68a1f0c2 is unreadable."}
    reply = thread.service.recover(thread.id, OPENAI.target, receipt, 400, {"error": error})
    assert reply.verdict == pb.VERDICT_GIVE_UP
    assert "history" in reply.advice
    assert thread.prepare(OPENAI, compaction, "U5").is_(compaction, "U5")
    with refused("FOREIGN_CONVERSATION", grpc.StatusCode.FAILED_PRECONDITION):
        thread.prepare(OPENAI.but(account="rotated"), compaction, "U5")


def test_a_hand_off_filter_leaves_reasoning_alone(thread):
    """https://github.com/openai/openai-agents-python/issues/2503"""
    thread.play(OPENAI, *LOOP)
    for summary in ("So far: ...", {"role": "assistant", "content": "So far: ..."}):
        prepared = thread.prepare(OPENAI, summary, OPENAI.reasoning(CALLS))
        assert prepared.is_(summary)
        assert prepared.outcomes == ["dropped: orphaned"]


@either("keep")
def test_reasoning_trimmed_from_under_its_item_ids(thread, keep):
    """https://github.com/can1357/oh-my-pi/issues/4173"""
    whole = answer(1, "A1", C1)
    assert thread.prepare(OPENAI, "U1", whole.bare, T1, keep_unknown_state=keep).is_(
        "U1", whole.plain, T1
    )
    thread.play(OPENAI, "U1", whole)
    assert thread.prepare(OPENAI, "U1", whole.bare, T1, keep_unknown_state=keep).is_(
        "U1", whole, T1
    )


@either("keep")
def test_a_reasoning_item_with_an_id_and_no_payload(thread, keep):
    """https://github.com/vercel/ai/issues/7543"""
    hollow = OPENAI.reasoning(A1) | {"summary": [], "encrypted_content": None}
    unknown = thread.prepare(OPENAI, "U1", hollow, A1.bare, "U2", keep_unknown_state=keep)
    assert unknown.body == OPENAI.request("U1", A1.plain, "U2")
    assert len(unknown.outcomes) == 1
    thread.play(OPENAI, "U1", A1)
    known = thread.prepare(OPENAI, "U1", hollow, A1.bare, "U2", keep_unknown_state=keep)
    assert known.body == OPENAI.request("U1", A1, "U2")


def test_a_rejection_inside_a_stream(thread):
    """https://github.com/openclaw/openclaw/pull/95587"""
    history = thread.play(OPENAI, "U1", A1, "U2")
    rejected = thread.prepare(OPENAI, *history)
    failed = {"type": "response.failed", "response": {"status": "failed"} | BAD_CIPHERTEXT}
    thread.capture(OPENAI, [OPENAI.events(A2)[0], failed], receipt=rejected.receipt)
    assert len(thread.inspect().turns) == 1
    assert thread.recover(rejected, failed, 200) == "retry"
    assert A1.blob not in thread.prepare(OPENAI, *history)


# Gemini


@either("with_ids")
def test_parallel_calls_replayed_as_separate_turns(thread, with_ids):
    """https://github.com/googleapis/js-genai/issues/1275"""
    one, two = (each if with_ids else each.but(id=None) for each in (C1, C2))
    history = thread.play(GEMINI, "U1", answer(1, one, two), result(one), result(two))
    split = ("U1", answer(1, one), result(one), answer(1, two).bare, result(two))
    assert thread.prepare(GEMINI, *split).is_(*history)


@on(GEMINI, GEMINI_CHAT)
def test_only_the_first_of_parallel_calls_is_signed(thread, provider):
    """https://github.com/BerriAI/litellm/pull/37541"""
    batch = answer(1, C1, C2, C3)
    history = thread.play(provider, "U1", batch, T1, T2, T3)
    stamped = provider.message(batch)
    key = "parts" if provider is GEMINI else "tool_calls"
    stamped[key][-2:] = [
        provider.message(answer(1, c).but(blob=SENTINEL))[key][-1] for c in (C2, C3)
    ]
    for given in (batch, stamped):
        prepared = thread.prepare(provider, "U1", given, T1, T2, T3)
        assert prepared.is_(*history)
        assert (prepared.outcomes, prepared.repairs) == ([RESTORED], [])
    foreign = thread.prepare(provider.but(account="other"), *history, never_demote=True)
    assert foreign.is_("U1", batch.bare.but(blob=SENTINEL), T1, T2, T3)


def test_a_switch_from_a_login_to_an_api_key(thread):
    """https://github.com/google-gemini/gemini-cli/issues/13467"""
    history = thread.play(GEMINI, "U1", CALLS.but(thought=None), T1)
    declared = thread.prepare(GEMINI.but(account="api-key"), *history)
    assert declared.is_(*SENTINEL_LOOP)
    assert (declared.outcomes, declared.repairs) == (["dropped: issuer_mismatch"], ["sentinel"])
    assert (
        thread.recover(thread.prepare(GEMINI, *history), "Corrupted thought signature.") == "retry"
    )
    assert thread.prepare(GEMINI, *history).body == declared.body


@on(CLAUDE, GEMINI)
def test_claude_and_gemini_behind_one_account(thread, provider):
    """https://github.com/decolua/9router/issues/4136"""
    pool = "https://pool.example.com/v1"
    thread.play(provider.but(url=pool, model=CLAUDE.model), *LOOP)
    attached = ("U1", CALLS.but(thought=None), T1)
    prepared = thread.prepare(GEMINI.but(url=pool), *attached, keep_unknown_state=True)
    assert prepared.outcomes == ["demoted: scope_mismatch"]
    assert prepared.items[1]["parts"][1:] == GEMINI.message(SENTINEL_LOOP[1])["parts"]


@pytest.mark.parametrize("padding", ["", "="], ids=["padded", "unpadded"])
def test_a_signature_respelt_in_the_url_safe_alphabet(thread, padding):
    """https://github.com/googleapis/python-genai/issues/2105"""
    twins = [answer(number, C1.but(id=None)) for number in (1, 2)]
    for each in twins:
        thread.capture(GEMINI, each)
    respelt = twins[1].blob.replace("+", "-").replace("/", "_").rstrip(padding)
    done = result(C1.but(id=None))
    assert thread.prepare(GEMINI, "U1", twins[1].but(blob=respelt), done).is_("U1", twins[1], done)


@either("issued")
def test_a_call_id_that_embeds_the_signature_is_normalised(thread, issued):
    """https://github.com/BerriAI/litellm/issues/37849"""
    thread.capture(GEMINI, answer(1, C1 if issued else C1.but(id=None)).but(thought=None))
    mangled = C1.but(id=f"call_7__thought__{blob(1)[4:-2]}")
    history = ("U1", answer(1, mangled).bare, result(mangled))
    prepared, public = thread.prepare(GEMINI, *history), C1.but(id="call_7")
    signed = answer(1, public).but(thought=None, blob=SENTINEL if issued else blob(1))
    assert prepared.is_("U1", signed, result(public))
    assert prepared.outcomes == ["dropped: carrier_changed" if issued else RESTORED]
    if not issued:
        thread.capture(GEMINI, answer(2, C1.but(id=None)))
        assert thread.prepare(GEMINI, *history).outcomes == ["dropped: ambiguous"]


async def test_a_restart_between_a_call_and_its_result(own_thread, own_service):
    """https://github.com/lidge-jun/opencodex/issues/1429"""
    own_thread.play(GEMINI, *LOOP)
    own_service.kill()
    own_service.start()
    assert own_thread.prepare(GEMINI, *bare(*LOOP)).is_(*LOOP)

    ageing = "UPDATE replaystate.threads SET used_at = used_at - $1::interval"
    sql(own_service.database_url, ageing, timedelta(days=400))
    settings = StoreSettings(database_url=own_service.database_url, data_dir=own_service.data_dir)
    async with open_store(settings, new_view=list) as store:
        await store.upkeep.purge()
    expired = own_thread.prepare(GEMINI, *bare(*LOOP))
    assert expired.is_(*SENTINEL_LOOP)
    assert expired.repairs == ["sentinel"]


def test_state_reaches_no_log_metric_or_error(own_thread, own_service):
    """https://github.com/QwenLM/qwen-code/issues/11682"""
    request, response = encode(GEMINI.request(*LOOP)), encode(GEMINI.response(CALLS))
    receipt = own_thread.prepare(GEMINI, *LOOP).receipt
    said = []
    for spoil in (bytes, lambda body: body[:-9], lambda body: b"[%s]" % body):
        common = {"thread_id": own_thread.id, "target": GEMINI.target}
        echo = b"Corrupted thought signature. " + spoil(request)
        for method, fields in {
            "Capture": common | {"response": spoil(response)},
            "Prepare": common | {"request": spoil(request)},
            "Recover": common | {"receipt": receipt, "http_status": 400, "error_body": echo},
            "Route": {
                "thread_id": own_thread.id,
                "request": spoil(request),
                "candidates": [GEMINI.target],
            },
            "Correct": {
                "wire": GEMINI.wire,
                "response": spoil(response),
                "kind": 1,
                "message": "m",
            },
            "Redact": {"json": spoil(request)},
        }.items():
            try:
                own_service.call(method, **fields)
            except grpc.RpcError as error:
                said.append(f"{error} {error.trailing_metadata()}")
    assert said
    for text in (*said, own_service.log(), own_service.metrics()):
        assert CALLS.blob[4:20] not in text
        assert "Private thought" not in text


# Chat Completions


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


# Bedrock Converse


def test_a_model_that_refuses_its_own_reasoning(thread):
    """https://github.com/strands-agents/harness-sdk/issues/651"""
    history = thread.play(BEDROCK_R1, "U1", A1, "U2")
    prepared = thread.prepare(BEDROCK_R1, *history)
    assert prepared.is_(*bare(*history))
    assert prepared.outcomes == ["dropped: unsupported"]

    unknown = BEDROCK_R1.but(model="acme.thinker-v1:0")
    history = thread.play(unknown, "U1", A2, "U2")
    error = {"message": "User messages cannot contain reasoning content."}
    assert thread.recover(thread.prepare(unknown, *history), error) == "retry"
    assert thread.prepare(unknown, *history).is_(*bare(*history))


@either("captured")
@either("keep")
@pytest.mark.parametrize("signature", [None, ""], ids=["absent", "empty"])
def test_reasoning_without_a_signature(thread, captured, keep, signature):
    """https://github.com/maximhq/bifrost/issues/6624"""
    unsigned = A1.but(blob=signature)
    if captured:
        thread.step(BEDROCK_MINIMAX, ["U1"], BEDROCK_CLAUDE.response(unsigned))
    items = BEDROCK_CLAUDE.items("U1", unsigned, "U2")
    assert thread.prepare(BEDROCK_CLAUDE, *items, keep_unknown_state=keep).is_("U1", A1.bare, "U2")
    assert thread.prepare(BEDROCK_MINIMAX, *items, keep_unknown_state=keep).is_("U1", A1, "U2")
