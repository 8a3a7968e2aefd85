import subprocess

import pytest

from replaystate.standins import Fate, StandIn
from tests.clients.driver import TOOLS, environment
from tests.support.service import TIMEOUT

pytestmark = pytest.mark.toolchain


def test_the_example_finishes_its_tool_loop(service):
    with StandIn() as standin:
        env = environment(service, DEEPSEEK_BASE_URL=standin.url, DEEPSEEK_API_KEY="ours")
        printed = subprocess.check_output(TOOLS / "go-bin/example", env=env, timeout=TIMEOUT)
    assert [exchange.fates for exchange in standin.exchanges] == [[], [Fate.ACCEPTED]]
    assert printed.decode() == f"{standin.exchanges[-1].answer.text}\n"
