"""A reply that is joined from cached pieces equals one that protobuf encodes whole."""

from types import SimpleNamespace

import pytest
from msgspec.structs import asdict

from replaystate.replay import Action, Outcome, Reason, Repair, RepairKind
from replaystate.rpc.replies import prepare_reply
from replaystate.v1 import replaystate_pb2 as pb


@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 200])
@pytest.mark.parametrize("new", [0, 70])
def test_every_outcome_and_repair_arrives_in_order(count, new):
    outcomes = [Outcome(Action.DEMOTED, Reason.NO_BLOB, n, n == new) for n in range(count)]
    repairs = [Repair(RepairKind.SENTINEL, n) for n in range(count)]
    prepared = SimpleNamespace(
        request=[b"{", b"}"], outcomes=outcomes, repairs=repairs, resume_points=[]
    )
    reply = pb.PrepareResponse.FromString(prepare_reply(prepared, b"receipt", observed=False))
    assert reply == pb.PrepareResponse(
        request=b"{}",
        receipt=b"receipt",
        outcomes=[asdict(each) for each in outcomes],
        repairs=[asdict(each) for each in repairs],
    )
