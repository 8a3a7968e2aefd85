"""What one replica acknowledges, the very next call on the other sees, whatever it has cached."""

import pytest

from tests.safety.conversation import Conversation, look_alike, new_answer
from tests.safety.support import refused, sized
from tests.support.conversations import EACH_WIRE, Answer

ROUNDS = sized(quick=2, soak=50)


@pytest.fixture(params=EACH_WIRE, ids=str)
def provider(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "resumed"])
def conversation(request, provider):
    return Conversation(provider, resumes=request.param)


def warm(conversation, replica):
    """Leave the replica with a prepared prefix that it would go on from."""
    conversation.check(replica)
    hits = conversation.resume_hits
    conversation.check(replica)
    assert conversation.resume_hits == hits + conversation.resumes


def remake(conversation, replica):
    """Capture the same public turns with other state, so that the request's bytes stay the same."""
    for place, old in enumerate(conversation.history):
        if isinstance(old, Answer):
            new = look_alike(old)
            conversation.capture(replica, new)
            conversation.history[place] = new


def test_a_capture_is_seen(pair, conversation):
    writer, reader = pair
    for _ in range(ROUNDS * 2):
        conversation.step(writer)
        warm(conversation, reader)
        writer, reader = reader, writer


def test_a_late_capture_is_seen_inside_a_prepared_prefix(pair, conversation):
    writer, reader = pair
    for _ in range(ROUNDS):
        late, receipt = new_answer(), conversation.check(writer).receipt
        conversation.add(late)
        conversation.history += ["Still there?", "Hello?"]
        assert late.blob.encode() not in conversation.prepare(reader).request
        conversation.capture(writer, late, receipt)
        conversation.check(reader)


def test_a_delete_is_seen(pair, conversation):
    writer, reader = pair
    conversation.run(writer, 3)
    for _ in range(ROUNDS):
        warm(conversation, reader)
        receipt = conversation.check(reader).receipt
        conversation.delete(writer)
        conversation.check_forgotten(reader)
        with refused("FAILED_PRECONDITION", "THREAD_DELETED"):
            conversation.capture(reader, new_answer(), receipt)
        remake(conversation, writer)


def test_a_thread_remade_between_two_calls_gives_only_its_new_state(pair, conversation):
    writer, reader = pair
    conversation.run(writer, 3)
    request = conversation.request
    for _ in range(ROUNDS):
        warm(conversation, reader)
        conversation.delete(writer)
        remake(conversation, writer)
        assert conversation.request == request
        conversation.check(reader)
