"""Each method, through real gRPC and Postgres. The rules themselves are tested with the core."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from replaystate import replay
from replaystate.rpc.workers import LARGE_BYTES
from replaystate.v1 import replaystate_pb2 as pb
from tests.rpc.samples import CALLING, LOOP, WRONG_ISSUER
from tests.support.conversations import (
    CLAUDE,
    DEEPSEEK,
    EACH_WIRE,
    KIMI,
    OPENAI,
    answer,
    call,
)
from tests.support.service import encode, outcomes, refusal, wait_until


@pytest.mark.parametrize("provider", EACH_WIRE, ids=str)
@pytest.mark.parametrize("greeting", ["Hi.", "x" * LARGE_BYTES], ids=["small", "large"])
def test_captured_state_is_restored(service, thread_id, provider, greeting):
    service.step(thread_id, provider, [greeting], CALLING)
    request = provider.request(greeting, *LOOP[1:])
    prepared = service.prepare(thread_id, provider.target, request)
    key = provider.history_key
    assert json.loads(prepared.request)[key] == provider.items(greeting, CALLING, LOOP[2])
    restored = pb.TurnOutcome(action="ACTION_RESTORED", item_index=1, is_new=True, was_missing=True)
    assert list(prepared.outcomes) == [restored]


def test_a_stream_comes_back_without_state(service, thread_id):
    events = CLAUDE.events(CALLING)
    captured = service.capture(thread_id, CLAUDE.target, events=events, return_events=True)
    assert captured.reasoning == CALLING.thought
    for public in (captured.response, b"".join(captured.events)):
        assert call(1).id.encode() in public
        assert CALLING.blob.encode() not in public


def test_repairs_and_options_reach_the_core_and_back(service, thread_id):
    service.step(thread_id, KIMI, ["Hi."], CALLING)
    request = DEEPSEEK.request(*LOOP)
    demoted = service.prepare(thread_id, DEEPSEEK.target, request)
    assert outcomes(demoted) == [("demoted", "issuer_mismatch")]
    assert list(demoted.repairs) == [pb.Repair(kind="REPAIR_KIND_PLACEHOLDER", item_index=1)]
    dropped = service.prepare(thread_id, DEEPSEEK.target, request, never_demote=True)
    assert outcomes(dropped) == [("dropped", "issuer_mismatch")]
    foreign = CLAUDE.request("Hi.", answer(2), "More.")
    kept = service.prepare(thread_id, CLAUDE.target, foreign, keep_unknown_state=True)
    assert outcomes(kept) == [("kept", "unknown_state")]


@pytest.mark.parametrize("by_tenant", [True, False])
def test_observe_mode_changes_nothing(service, thread_id, new_tenant, by_tenant):
    token = new_tenant("--mode", "observe" if by_tenant else "enforce").token
    service.step(thread_id, CLAUDE, ["Hi."], CALLING, token=token)
    request = encode(CLAUDE.request(*LOOP))
    seen = service.prepare(thread_id, CLAUDE.target, request, token=token, observe=not by_tenant)
    assert (seen.request, seen.observed, outcomes(seen)) == (request, True, [("restored", None)])
    assert service.call("CheckToken", token=token).observe == by_tenant


def test_a_resumed_prepare_equals_a_plain_one(service, thread_id):
    service.step(thread_id, CLAUDE, ["Hi."], CALLING)
    history = [*LOOP, answer(2).bare, "More."]
    first = service.prepare(thread_id, CLAUDE.target, CLAUDE.request(*history))
    point = first.resume_points[-1]
    longer = encode(CLAUDE.request(*history, answer(3).bare, "Again."))
    suffix = longer[point.request_offset :]
    rest = service.prepare(thread_id, CLAUDE.target, suffix, resume=point.token)
    plain = service.prepare(thread_id, CLAUDE.target, longer)
    assert first.request[: point.prepared_offset] + rest.request == plain.request
    missed = service.prepare(f"{thread_id}-other", CLAUDE.target, suffix, resume=point.token)
    assert missed == pb.PrepareResponse(resume_missed=True)


def test_concurrent_copies_of_a_capture_store_one_turn(service, thread_id):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: service.step(thread_id, CLAUDE, ["Hi."], CALLING), range(8)))
    assert len(service.inspect(thread_id).turns) == 1


def test_recover_stores_a_cure_that_inspect_lists(service, thread_id):
    service.step(thread_id, OPENAI, ["Hi."], CALLING)
    rejected = service.prepare(thread_id, OPENAI.target, OPENAI.request(*LOOP))
    unrelated = service.recover(thread_id, OPENAI.target, rejected.receipt, 429, b"Slow down")
    assert unrelated.verdict == pb.VERDICT_UNRELATED
    cured = service.recover(thread_id, OPENAI.target, rejected.receipt, 400, WRONG_ISSUER)
    assert (cured.verdict, bool(cured.advice)) == (pb.VERDICT_RETRY, True)
    retry = service.prepare(thread_id, OPENAI.target, OPENAI.request(*LOOP))
    assert outcomes(retry) == [("demoted", "quarantined")]

    inspection = service.inspect(thread_id)
    (turn,), (cure,) = inspection.turns, inspection.cures
    assert (turn.number, turn.calls, turn.quarantined, turn.provider) == (1, 1, True, "openai")
    assert (turn.target.wire, turn.target.url) == (pb.WIRE_OPENAI_RESPONSES, "api.openai.com")
    assert abs(turn.captured_at.ToDatetime(UTC) - datetime.now(UTC)) < timedelta(minutes=5)
    assert (cure.rejection, cure.target) == (cured.rejection, turn.target)


def test_route_pins_an_open_loop(service, thread_id):
    service.step(thread_id, CLAUDE, ["Hi."], CALLING)

    def route(*history):
        candidates = [CLAUDE.but(account="other").target, CLAUDE.target]
        request = encode(CLAUDE.request(*history))
        return service.call("Route", thread_id=thread_id, request=request, candidates=candidates)

    assert route(*LOOP).pinned == 1
    assert [(fit.kept_turns, fit.lost_turns) for fit in route(*LOOP).fits] == [(0, 1), (1, 0)]
    assert not route(*LOOP, answer(2).bare, "Next.").HasField("pinned")


def test_correct_returns_a_call_and_its_result(service):
    corrected = service.call(
        "Correct",
        wire="WIRE_OPENAI_CHAT",
        response=encode(DEEPSEEK.response(answer(1))),
        kind="CORRECTION_KIND_RETURN",
        tool_name="finish",
        message="Not a number.",
    )
    made, outcome = map(json.loads, corrected.items)
    assert made["tool_calls"][0]["function"]["name"] == "finish"
    assert outcome["content"] == "Not a number."


def test_redact_removes_opaque_state(service):
    body = encode(CLAUDE.response(CALLING))
    redacted = service.call("Redact", json=body).json
    assert json.loads(redacted) == json.loads(body.replace(CALLING.blob.encode(), b"[redacted]"))


def test_a_deleted_thread_is_empty_and_refuses_older_receipts(service, thread_id):
    receipt = service.step(thread_id, CLAUDE, ["Hi."], CALLING).receipt
    service.delete_thread(thread_id)
    late = refusal(
        service.capture, thread_id, CLAUDE.target, CLAUDE.response(CALLING), receipt=receipt
    )
    assert late == ("FAILED_PRECONDITION", "THREAD_DELETED", {})
    assert service.inspect(thread_id) == pb.InspectThreadResponse()


def test_an_answer_without_a_receipt_is_refused_if_it_was_asked_before_a_delete(service, thread_id):
    answer = thread_id, CLAUDE.target, CLAUDE.response(CALLING)
    service.delete_thread(thread_id)
    assert refusal(service.capture, *answer, age_ms=60_000)[1] == "THREAD_DELETED"
    time.sleep(0.01)
    service.capture(*answer, age_ms=1)
    assert len(service.inspect(thread_id).turns) == 1


def test_an_answer_without_a_receipt_loads_no_thread(service, thread_id):
    def count_misses():
        """Figures are published in the background, so wait for a known hit to show."""
        before = service.metric("replaystate_cache_lookups_total", result="hit")
        service.inspect(f"{thread_id}-barrier")
        wait_until(lambda: service.metric("replaystate_cache_lookups_total", result="hit") > before)
        return service.metric("replaystate_cache_lookups_total", result="miss")

    service.inspect(f"{thread_id}-barrier")
    misses = count_misses()
    service.capture(thread_id, CLAUDE.target, CLAUDE.response(CALLING), age_ms=5)
    assert count_misses() == misses


def test_reflection_describes_unary_methods_without_a_token(service):
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(service.channel))
    methods = pool.FindServiceByName("replaystate.v1.ReplayStateService").methods
    assert len(methods) == 9
    assert not any(method.client_streaming for method in methods)


@pytest.mark.parametrize(
    ("ours", "theirs", "prefix"),
    [
        (replay.Action, pb.Action, "ACTION"),
        (replay.Reason, pb.Reason, "REASON"),
        (replay.RepairKind, pb.RepairKind, "REPAIR_KIND"),
        (replay.Verdict, pb.Verdict, "VERDICT"),
    ],
)
def test_the_cores_enums_have_the_apis_numbers(ours, theirs, prefix):
    named = {f"{prefix}_{member.name}": member.value for member in ours}
    assert named | {f"{prefix}_UNSPECIFIED": 0} == dict(theirs.items())
