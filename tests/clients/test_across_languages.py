from contextlib import ExitStack

import pytest

from replaystate.standins import Fate, StandIn
from tests.clients.agent import BEDROCK, CLAUDE, DEEPSEEK, GEMINI, GPT, Agent
from tests.clients.driver import COMMANDS, Driver, environment

pytestmark = pytest.mark.toolchain


@pytest.fixture(scope="module")
def drivers(service):
    with ExitStack() as stack:
        yield [
            stack.enter_context(Driver(COMMANDS[language], environment(service))).start()
            for language in ("python", "typescript", "go")
        ]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("provider", [GPT, DEEPSEEK, CLAUDE, GEMINI, BEDROCK], ids=str)
def test_a_thread_goes_from_python_to_typescript_to_go(drivers, thread_id, provider, streamed):
    agent = Agent(thread_id, streamed)
    with StandIn() as standin:
        fates = [agent.ask(driver, standin, provider).fates for driver in drivers]
    assert fates == [[Fate.ACCEPTED] * count for count in (1, 3, 5)]
