import sys

import pytest

from replaystate.standins import Fate, ProviderError, Reply
from tests.clients.python.support import CLIENT, SDKS, UV, environment, run

pytestmark = pytest.mark.toolchain

EXAMPLES = CLIENT / "examples"
# Runs an example with a hook that attaches to nothing.
UNHOOKED = """
import runpy, sys, replaystate_client

def no_plugin(hook):
    from litellm.integrations.custom_logger import CustomLogger
    return CustomLogger()

replaystate_client.Hook.attach = lambda hook, client, **options: client
replaystate_client.Hook.litellm_plugin = no_plugin
try:
    runpy.run_path(sys.argv[1])
except Exception as error:
    print(error)
"""


@pytest.fixture
def env(service, provider, other_provider, thread_id):
    """A tenant of its own, since the examples name their threads."""
    return environment(
        service,
        REPLAYSTATE_TOKEN=service.create_tenant(thread_id),
        OPENAI_BASE_URL=provider.url,
        GEMINI_API_BASE=provider.url,
        ANTHROPIC_BASE_URL=other_provider.url,
        **{f"{name}_API_KEY": "acme" for name in ("OPENAI", "GEMINI", "ANTHROPIC")},
    )


@pytest.mark.parametrize("hooked", [True, False], ids=["hooked", "unhooked"])
@pytest.mark.parametrize(
    "name",
    [
        "openai_sdk",
        "langgraph_fallback",
        "pydantic_ai_agent",
        "openai_agents_runner",
        "litellm_router",
    ],
)
def test_an_example_keeps_its_reasoning_only_with_the_hook(
    name, hooked, env, provider, other_provider
):
    if name == "langgraph_fallback":
        overloaded = Reply(error=ProviderError("Overloaded.", 503))
        provider.script(Reply(), Reply(), overloaded, overloaded)
    output = run(SDKS, *([] if hooked else ["-c", UNHOOKED]), EXAMPLES / f"{name}.py", env=env)

    tallies = provider.tally, other_provider.tally
    harm = sum(tally.rejected + tally.withheld + tally.ignored for tally in tallies)
    assert (harm == 0) == hooked, output
    if hooked:
        assert "Here is answer" in output
        assert sum(tally.accepted for tally in tallies) > 0
    if hooked and name == "langgraph_fallback":
        assert other_provider.exchanges[-1].fates == [Fate.ACCEPTED]
        assert provider.exchanges[-1].fates == [Fate.ACCEPTED] * 3


def test_the_wheel_runs_its_examples_outside_the_checkout(env, provider, tmp_path):
    python = tmp_path / "venv/bin/python"
    install = [UV, "pip", "install", "--python", python, "-c", CLIENT / "sdks-constraints.txt"]
    run(UV, "build", CLIENT, "--out-dir", tmp_path)
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    run(*install, *tmp_path.glob("*.whl"))

    def example(name):
        return run(python, "-c", (EXAMPLES / name).read_text(), env=env, cwd=tmp_path)

    assert example("plain_client.py").startswith("restored:")
    run(*install, "openai")
    assert example("openai_sdk.py").startswith("Here is answer")
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED]
