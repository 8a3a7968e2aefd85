"""The hook example, as it is printed, with the real SDK, the service and a stand-in."""

import json

import pytest

from replaystate.standins import Fate, StandIn
from tests.clients.python.support import OFFLINE, SDKS, run
from tests.docs.pages import blocks

pytestmark = pytest.mark.toolchain


@pytest.mark.parametrize("page", ["README.md", "docs/clients.md"])
def test_the_example_restores_reasoning(page, service, thread_id, tmp_path):
    example = blocks(page, "python")[0]
    (tmp_path / "token").write_text(service.create_tenant(thread_id))
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]
    history = [{"role": "user", "content": "What is the weather?"}]

    with StandIn() as provider:
        env = OFFLINE | {
            "REPLAYSTATE_ADDRESS": service.address,
            "REPLAYSTATE_TOKEN_FILE": str(tmp_path / "token"),
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_KEY": "acme",
        }

        def ask():
            run(SDKS, "-c", f"history, tools = {history!r}, {tools!r}\n{example}", env=env)
            return provider.exchanges[-1]

        reasoning, call = json.loads(ask().sent)["output"]
        assert reasoning["type"] == "reasoning"
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny"}
        history += [call, result]
        assert ask().fates == [Fate.ACCEPTED]
        assert provider.tally.rejected == 0
