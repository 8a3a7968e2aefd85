"""An SDK that signs its requests is never worse off for the hook, and stays who it is."""

from functools import partial

import pytest

from replaystate.standins import Fate, ProviderError, Reply
from tests.clients.python.support import application, is_well_signed
from tests.support.conversations import BEDROCK_CLAUDE

pytestmark = pytest.mark.toolchain

HELLO = {"role": "user", "content": "Hi"}
BROKEN = []


@pytest.fixture(scope="module")
def app(service):
    with application("signing_app.py", service) as ask:
        yield ask


@pytest.fixture
def first(app, provider, thread_id):
    """Sends a request that Prepare leaves as it is."""
    body = {"model": BEDROCK_CLAUDE.model, "messages": [HELLO]}
    return partial(app, url=provider.url, thread_id=thread_id, body=body)


@pytest.fixture
def second(first, provider):
    """Sends a request to which Prepare adds state."""
    first(keys=["acme"])
    said = {"role": "assistant", "content": provider.exchanges.pop().answer.text}
    return partial(first, body={"model": BEDROCK_CLAUDE.model, "messages": [HELLO, said, HELLO]})


def sent(provider):
    assert all(map(is_well_signed, provider.exchanges))
    return [(each.account, Fate.ACCEPTED in each.fates) for each in provider.exchanges]


@pytest.mark.parametrize("keys", [["other"], BROKEN])
@pytest.mark.parametrize("case", [{}, {"thread_id": ""}, {"mode": "observe"}, {"mode": "strict"}])
def test_an_unchanged_body_keeps_its_signature(first, provider, keys, case):
    assert first(keys=keys, aws_keys_may_differ=True, **case)["error"] is None
    assert sent(provider) == [("acme", False)]


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(
    ("keys", "cause"), [(["other"], "aws_keys_may_differ"), (BROKEN, "RuntimeError")]
)
def test_a_failed_renewal_is_a_bypass(second, provider, keys, cause, asynchronous):
    reply = second(keys=keys, asynchronous=asynchronous)
    assert (reply["error"], reply["receipts"]) == (None, [False])
    assert reply["events"] == ["prepared", "bypassed", "captured"]
    assert cause in reply["causes"]
    assert "secret" not in reply["causes"]
    assert sent(provider) == [("acme", False)]


@pytest.mark.parametrize(
    ("keys", "error"), [(["other"], "ConfigurationError"), (BROKEN, "ReplayStateError")]
)
def test_strict_mode_raises_instead(second, provider, keys, error):
    assert second(keys=keys, mode="strict")["error"].startswith(error)
    assert sent(provider) == []


def test_the_rejection_of_a_bypassed_request_is_passed_on(second, provider):
    provider.script(Reply(error=ProviderError("Invalid `signature` in `thinking` block")))
    reply = second(keys=BROKEN)
    assert reply["error"].startswith("BadRequestError")
    assert reply["events"] == ["prepared", "bypassed"]
    assert sent(provider) == [("acme", False)]


def test_shared_credentials_may_rotate_after_the_sdk_has_signed(second, provider):
    assert second(keys=["acme", "rotated"], times=2)["events"] == ["prepared", "captured"] * 2
    assert [account for account, _ in sent(provider)] == ["acme", "rotated"]


def test_another_key_signs_where_that_was_asked_for(second, provider):
    assert second(keys=["other"], aws_keys_may_differ=True)["receipts"] == [True]
    assert [account for account, _ in sent(provider)] == ["other"]


@pytest.mark.parametrize("status", [400, 401, 403])
def test_the_original_follows_a_refusal_with_its_own_signature(second, provider, status):
    provider.script(Reply(error=ProviderError("Refused.", status)))
    reply = second(keys=["other"], aws_keys_may_differ=True)
    assert (reply["error"], reply["events"][-2:]) == (None, ["bypassed", "captured"])
    assert ("recovered" in reply["events"]) == (status == 400)
    assert [account for account, _ in sent(provider)] == ["other", "acme"]
