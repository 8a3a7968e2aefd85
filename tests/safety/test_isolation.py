"""Two tenants use the same thread id, target and public turns."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.safety.conversation import Conversation, look_alike, new_answer
from tests.safety.support import admin, refused, sized
from tests.support.conversations import CLAUDE, EACH_WIRE, OPENAI
from tests.support.service import encode, outcomes


@pytest.fixture(params=EACH_WIRE, ids=str)
def owner(request, pair, new_tenant):
    conversation = Conversation(request.param, new_tenant()[1]).run(pair[0], 3)
    for replica in pair:
        conversation.check(replica)
    return conversation


@pytest.fixture
def other(owner, new_tenant):
    """Sends the owner's very requests, with another tenant's token."""
    conversation = copy.deepcopy(owner)
    conversation.token = new_tenant()[1]
    return conversation


def test_every_method_is_covered_here():
    methods = pb.DESCRIPTOR.services_by_name["ReplayStateService"].methods
    on_threads = {each.name for each in methods if "thread_id" in each.input_type.fields_by_name}
    assert on_threads == {"Prepare", "Capture", "Recover", "Route", "InspectThread", "DeleteThread"}
    assert {each.name for each in methods} - on_threads == {"Correct", "Redact", "CheckToken"}


def test_no_call_reads_another_tenants_thread(pair, owner, other):
    for replica in pair:
        other.check_forgotten(replica)

        inline = encode(owner.provider.request(*owner.history))
        assert outcomes(owner.send(replica, inline)) == [("restored", None)] * 3
        assert outcomes(other.send(replica, inline)) == [("stripped", "unknown_state")] * 3

        mine, theirs = owner.route(replica), other.route(replica)
        assert (mine.HasField("pinned"), mine.fits[0].kept_turns) == (True, 3)
        assert (theirs.HasField("pinned"), *theirs.fits) == (False, pb.CandidateFit(usable=True))

        assert replica.inspect(other.thread_id, token=other.token) == pb.InspectThreadResponse()


def test_receipts_and_resume_tokens_work_only_for_their_tenant(pair, owner, other):
    for replica in pair:
        other.prepare(replica)
        prepared = owner.check(replica)
        with refused("INVALID_ARGUMENT", "INVALID_RECEIPT"):
            other.capture(replica, new_answer(), prepared.receipt)
        with refused("INVALID_ARGUMENT", "INVALID_RECEIPT"):
            other.recover(replica, prepared.receipt)

        point = prepared.resume_points[-1]
        rest = owner.request[point.request_offset :]
        assert outcomes(other.send(replica, rest, resume=point.token)) == []
        other.delete(replica)
        missed = pb.PrepareResponse(resume_missed=True)
        assert other.send(replica, rest, resume=point.token) == missed
        assert len(owner.send(replica, rest, resume=point.token).outcomes) == 3


def test_no_call_changes_another_tenants_thread(pair, owner, other):
    one, two = pair
    other.history = other.history[:1]
    for each in owner.answers:
        other.step(one, look_alike(each))
    assert other.request == owner.request
    for replica in pair:
        owner.check(replica)
        other.check(replica)

    receipt = owner.check(two).receipt
    assert other.recover(one, other.check(one).receipt).verdict == pb.VERDICT_RETRY
    assert {reason for _, reason in outcomes(other.prepare(two))} == {"quarantined"}
    owner.check(two)

    other.delete(one)
    owner.capture(two, reply := new_answer(), receipt)
    owner.add(reply)
    for replica in pair:
        owner.check(replica)
        assert owner.stored_turns(replica) == 4


def test_calls_without_a_thread_depend_on_no_tenants_state(pair, new_tenant):
    replica, tenants = pair[0], [new_tenant(), new_tenant()]
    text = new_answer("Done.")
    Conversation(CLAUDE, tenants[0][1]).step(replica, text)
    response = encode(CLAUDE.response(text.bare))
    replies = []
    for name, token in tenants:
        assert replica.call("CheckToken", token=token).tenant == name
        correct = {"wire": CLAUDE.wire, "kind": pb.CORRECTION_KIND_CUSTOM, "message": "Call it."}
        replies.append(
            (
                replica.call("Correct", response=response, token=token, **correct),
                replica.call("Redact", json=response, token=token),
            )
        )
    assert replies[0] == replies[1]


def test_another_tenants_compaction_is_not_known(pair, new_tenant):
    replica, (_, mine), (_, theirs) = pair[0], new_tenant(), new_tenant()
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": new_answer().blob}
    replica.capture("thread", OPENAI.target, OPENAI.envelope([item]), token=mine)
    elsewhere, request = OPENAI.but(account="other").target, OPENAI.request(item, "Go on.")
    with refused("FAILED_PRECONDITION", "FOREIGN_CONVERSATION"):
        replica.prepare("thread", elsewhere, request, token=mine)
    assert outcomes(replica.prepare("thread", elsewhere, request, token=theirs)) == []


def test_a_new_tenant_inherits_nothing_with_a_deleted_tenants_name(pair, new_tenant):
    name, token = new_tenant()
    conversation = Conversation(CLAUDE, token, resumes=True).run(pair[0], 3)
    receipts = [conversation.check(replica).receipt for replica in pair]
    admin(pair[0])("tenant", "delete", name, "--yes")
    conversation.token = admin(pair[0])("tenant", "create", name)
    for replica, receipt in zip(pair, receipts, strict=True):
        conversation.check_forgotten(replica)
        with refused("INVALID_ARGUMENT", "INVALID_RECEIPT"):
            conversation.capture(replica, new_answer(), receipt)


def test_tenants_in_step_on_one_thread_id_each_get_their_own_state(pair, new_tenant):
    script = [new_answer() for _ in range(sized(quick=10, soak=300))]

    def converse(token):
        conversation = Conversation(OPENAI, token, "shared", resumes=True)
        for step, each in enumerate(script):
            conversation.step(pair[step % 2], look_alike(each))
        return conversation.stored_turns(pair[0])

    tokens = [new_tenant()[1] for _ in range(4)]
    with ThreadPoolExecutor(len(tokens)) as pool:
        assert list(pool.map(converse, tokens)) == [len(script)] * len(tokens)
