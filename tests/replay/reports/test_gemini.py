"""Reported failures on the wire of Gemini."""

from datetime import timedelta

import grpc
import pytest

from replaystate_storage import StoreSettings, open_store
from tests.replay.reports.histories import C1, C2, C3, CALLS, LOOP, T1, T2, T3
from tests.replay.support import RESTORED, bare, either, on
from tests.support.conversations import CLAUDE, GEMINI, GEMINI_CHAT, SENTINEL, answer, blob, result
from tests.support.postgres import sql
from tests.support.service import encode

SENTINEL_LOOP = ("U1", CALLS.bare.but(blob=SENTINEL), T1)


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
