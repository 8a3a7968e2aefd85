"""Agent traffic whose outcomes are known by construction."""

import uuid
from itertools import cycle

import grpc
import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.support.conversations import (
    AZURE,
    BEDROCK_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    GEMINI,
    OPENAI,
    answer,
    call,
    result,
)
from tests.support.service import encode

# The provider of each step. Every step but the first has one new outcome: that of the turn just
# before it. A switch makes all earlier turns fall back at once, and later steps only repeat that.
THREADS = {
    # 10 restored.
    "steady": [[CLAUDE] * 5, [GEMINI] * 4, [BEDROCK_CLAUDE] * 4],
    # 1 + 4 restored and 2 issuer_mismatch; then 2 restored and 1 scope_mismatch.
    "switching": [
        [OPENAI] * 2 + [AZURE] * 5,
        [GEMINI] + [GEMINI.but(model="gemini-2.5-pro")] * 3,
    ],
    # In observe mode: 1 restored and 2 issuer_mismatch.
    "watching": [[OPENAI] * 2 + [AZURE]],
}


def send_round(replicas, tokens):
    """Each thread runs twice, its steps taking turns between the two replicas in either order."""
    for order in (replicas, replicas[::-1]):
        for tenant, threads in THREADS.items():
            for providers in threads:
                _run_thread(order, tokens[tenant], providers)
        _send_mishaps(order[0], tokens["steady"])


def _run_thread(replicas, token, providers):
    thread, history = str(uuid.uuid4()), ["Go."]
    for number, (provider, replica) in enumerate(zip(providers, cycle(replicas)), 1):
        request, turn = provider.request(*history), answer(number, call(number))
        receipt = replica.prepare(thread, provider.target, request, token=token).receipt
        response = provider.response(turn)
        replica.capture(thread, provider.target, response, receipt=receipt, token=token)
        history += [turn.bare, result(call(number))]


def _send_mishaps(replica, token):
    """One of each event that has a panel and is no outcome."""
    thread = str(uuid.uuid4())
    request = DEEPSEEK.request("Go.", answer(1, call(1)).bare, result(call(1)))
    report = pb.ClientReport(bypassed_timeout=1, lost_captures=1)
    repaired = replica.prepare(thread, DEEPSEEK.target, request, client_report=report, token=token)
    point = repaired.resume_points[-1]
    rest = encode(request)[point.request_offset :]
    replica.prepare(thread, DEEPSEEK.target, rest, resume=point.token, token=token)

    refusal = {"error": {"message": "Could not decode the compaction blob"}}
    replica.recover(thread, DEEPSEEK.target, repaired.receipt, 400, refusal, token=token)

    ignored = {"input_transformations": [{"type": "thinking_dropped", "reason": "model_mismatch"}]}
    replica.capture(thread, CLAUDE.target, CLAUDE.response(answer(2)) | ignored, token=token)

    with pytest.raises(grpc.RpcError):
        replica.prepare(thread, CLAUDE.target, b"not JSON", token=token)
