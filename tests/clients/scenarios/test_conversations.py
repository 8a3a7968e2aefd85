"""Whole conversations with the strict stand-in providers, each with the hook and without."""

from contextlib import ExitStack, suppress
from typing import NamedTuple

import pytest

from replaystate.standins import Fate, StandIn
from tests.clients.agent import BEDROCK, CLAUDE, DEEPSEEK, GEMINI, GPT, Agent, RejectedError
from tests.clients.driver import COMMANDS, Driver, environment

pytestmark = pytest.mark.toolchain


class Ask(NamedTuple):
    """One question and its tool loop, whose last request has the state of `accepted` answers."""

    provider: object
    accepted: int
    key: str = "ours"
    restart: bool = False
    rejections: int = 0


SCENARIOS = {
    "responses": [Ask(GPT, 1), Ask(GPT, 3)],
    "chat": [Ask(DEEPSEEK, 1), Ask(DEEPSEEK, 3)],
    "anthropic": [Ask(CLAUDE, 1), Ask(CLAUDE, 3)],
    "gemini": [Ask(GEMINI, 1), Ask(GEMINI, 3)],
    "converse": [Ask(BEDROCK, 1), Ask(BEDROCK, 3)],
    "switch of provider": [Ask(GPT, 1), Ask(CLAUDE, 1), Ask(DEEPSEEK, 1), Ask(GPT, 3)],
    "restart of the application": [Ask(CLAUDE, 1), Ask(CLAUDE, 3, restart=True)],
    "undeclared account at OpenAI": [
        Ask(GPT, 1),
        Ask(GPT, 1, key="theirs", rejections=1),
        Ask(GPT, 3, key="theirs"),
    ],
    "undeclared account at Google": [Ask(GEMINI, 1), Ask(GEMINI, 1, key="theirs", rejections=1)],
}
each_scenario = pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)


@pytest.fixture(scope="module")
def unhooked(language, service):
    with Driver(COMMANDS[language], environment(service)) as driver:
        yield driver


@pytest.fixture(params=["whole", "streamed", "rejects in the stream"])
def delivery(request):
    return request.param


@pytest.fixture
def endpoints(scenario, delivery):
    with ExitStack() as stack:
        yield {
            provider: stack.enter_context(StandIn(rejects_in_stream="rejects" in delivery))
            for provider in {ask.provider for ask in scenario}
        }


@each_scenario
def test_with_the_hook(chat, launch, endpoints, scenario, delivery):
    agent, driver = Agent(chat.thread_id, streamed=delivery != "whole"), chat.driver
    for ask in scenario:
        driver = launch().start() if ask.restart else driver
        standin = endpoints[ask.provider]
        rejected = standin.tally.rejected
        assert agent.ask(driver, standin, ask.provider, ask.key).fates == (
            [Fate.ACCEPTED] * ask.accepted
        )
        assert standin.tally.rejected - rejected == ask.rejections
        assert (standin.tally.withheld, standin.tally.tolerated) == (0, 0)


@each_scenario
def test_without_it_a_request_fails_or_reasoning_is_lost(unhooked, endpoints, scenario, delivery):
    agent = Agent("", streamed=delivery != "whole")
    with suppress(RejectedError):
        for ask in scenario:
            agent.ask(unhooked, endpoints[ask.provider], ask.provider, ask.key)
    rejections = [e.rejection for s in endpoints.values() for e in s.exchanges if e.rejection]
    assert all("reasoning_content" in r.message or "signature" in r.message for r in rejections)
    assert rejections or any(standin.tally.withheld for standin in endpoints.values())
