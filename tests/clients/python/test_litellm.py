from dataclasses import dataclass, field

import pytest

from replaystate.standins import Call, Fate, ProviderError, Reply
from replaystate_client import THREAD_HEADER
from tests.clients.python.support import SDKS, application, environment, follow, run
from tests.support.conversations import DEEPSEEK, OPENAI

pytestmark = pytest.mark.toolchain

THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}, "max_tokens": 2048}
AWS = {"aws_access_key_id": "acme", "aws_secret_access_key": "any", "aws_region_name": "us-east-1"}
MODELS = {
    "claude": {"model": "anthropic/claude-sonnet-4-5", **THINKING},
    "bedrock": {"model": "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", **THINKING, **AWS},
    "gemini": {"model": "gemini/gemini-3-pro-preview"},
    "deepseek": {"model": "deepseek/deepseek-reasoner"},
    "openai": {"model": "openai/gpt-5.6"},
}


def deployment(name, provider, **params):
    return MODELS[name] | {"api_base": provider.url, "api_key": "acme"} | params


@pytest.fixture(scope="module")
def ask(service):
    with application("litellm_app.py", service) as running:
        yield running


@dataclass
class Agent:
    ask: object
    settings: dict
    history: list = field(default_factory=lambda: ["Weather?"])

    def call(self, *deployments, mode="enforce", api=None, **options):
        api = api or ("responses" if deployments[0]["model"].startswith("openai/") else "chat")
        items = (OPENAI if api == "responses" else DEEPSEEK).items(*self.history)
        return self.ask(
            **self.settings, api=api, mode=mode, deployments=deployments, items=items, **options
        )

    def step(self, *deployments, **options):
        follow(self.history, reply := self.call(*deployments, **options))
        return reply


@pytest.fixture(params=["whole", "stream"])
def agent(request, ask, thread_id):
    return Agent(ask, {"stream": request.param == "stream", "thread_id": thread_id})


@pytest.mark.parametrize("name", MODELS)
def test_a_tool_loop_that_drops_all_state_gets_it_back(agent, provider, name):
    for _ in range(4):
        agent.step(deployment(name, provider))
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED] * 3
    assert (provider.tally.rejected, provider.tally.withheld) == (0, 0)
    assert not any(THREAD_HEADER in exchange.headers for exchange in provider.exchanges)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("mode", [None, "observe"])
def test_without_the_plugin_the_same_loop_fails_or_loses_reasoning(agent, provider, name, mode):
    agent.step(deployment(name, provider), mode=mode)
    agent.call(deployment(name, provider), mode=mode)
    assert provider.tally.accepted == 0
    assert provider.tally.rejected or provider.tally.withheld


@pytest.mark.parametrize(
    ("name", "api"), [("gemini", "chat"), ("openai", "responses"), ("claude", "responses")]
)
def test_a_tool_loop_stays_with_the_deployment_that_began_it(agent, provider, name, api):
    accounts = [deployment(name, provider, api_key=key, owner=f"team {key}") for key in "abcd"]
    for day in range(6):
        provider.script(Reply(calls=[Call("look_up", {"day": day})]))
        agent.step(*accounts, api=api)
        agent.step(*accounts, api=api)
    used = [exchange.account for exchange in provider.exchanges]
    assert used[::2] == used[1::2]
    assert (provider.tally.rejected, provider.tally.withheld) == (0, 0)


def test_a_switch_from_gemini_to_claude_and_back(agent, provider, other_provider):
    gemini, claude = deployment("gemini", provider), deployment("claude", other_provider)
    for each in (gemini, gemini, claude, claude, gemini):
        agent.step(each)
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED] * 2
    assert provider.tally.rejected == other_provider.tally.rejected == 0


@pytest.mark.parametrize("name", ["gemini", "openai"])
def test_the_routers_retry_gets_the_cure_for_a_change_of_account(agent, provider, name):
    agent.step(deployment(name, provider))
    agent.step(deployment(name, provider, api_key="globex"))
    assert [exchange.status for exchange in provider.exchanges] == [200, 400, 200]


def test_the_routers_retry_is_the_original_if_there_is_no_cure(agent, provider):
    provider.script(Reply(text="Sunny."), Reply(error=ProviderError("Input is too long.")))
    for _ in range(3):
        agent.step(deployment("claude", provider))
    assert [exchange.status for exchange in provider.exchanges] == [200, 400, 200, 200]
    assert [exchange.fates.count(Fate.ACCEPTED) for exchange in provider.exchanges[2:]] == [0, 2]


def test_litellms_wrappers_hide_no_state(agent, provider, service, thread_id):
    openai = deployment("openai", provider)
    output = agent.step(openai, affinity=True)["output"]
    assert output[0]["encrypted_content"].startswith("litellm_enc:")
    assert service.inspect(thread_id).turns[0].opaque_bytes < len(output[0]["encrypted_content"])
    agent.history[1:2] = output
    agent.call(deployment("openai", provider, api_key="globex", owner="globex"))
    agent.call(openai, affinity=True)
    assert [exchange.fates for exchange in provider.exchanges] == [[], [], [Fate.ACCEPTED]]


@pytest.mark.parametrize(
    ("name", "api"), [("claude", "responses"), ("gemini", "responses"), ("openai", "chat")]
)
def test_a_call_that_litellm_bridges_to_its_other_api(agent, provider, name, api):
    bridged = deployment(name, provider)
    bridged["model"] = bridged["model"].replace("openai/", "openai/responses/")
    for _ in range(2):
        agent.step(bridged, api=api)
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED]


def test_an_answer_that_litellm_has_masked_is_not_captured(agent, provider, service, thread_id):
    for _ in range(2):
        agent.step(deployment("gemini", provider), masked=True)
    assert len(service.inspect(thread_id).turns) == (0 if agent.settings["stream"] else 2)


UNUSUAL = """
import asyncio, sys, litellm, replaystate_client
hook = replaystate_client.Hook(on_event=lambda event: print(event.kind), timeout=30)
litellm.callbacks = [hook.litellm_plugin()]
model, place = "deepseek/deepseek-reasoner", {"api_base": sys.argv[1], "api_key": "acme"}

async def main():
    history = [{"role": "user", "content": "Hi"}]
    history += [(await litellm.acompletion(model, history, **place)).choices[0].message, *history]
    await litellm.acompletion(model=model, messages=history, **place)

with replaystate_client.thread(sys.argv[2]):
    asyncio.run(main())
"""


def test_positional_arguments_bypass_and_message_objects_are_read(service, provider, thread_id):
    output = run(SDKS, "-c", UNUSUAL, provider.url, thread_id, env=environment(service))
    assert output.split() == ["bypassed", "prepared", "captured"]
    assert provider.exchanges[-1].status == 200


SYNC = """
import asyncio, logging, sys, litellm, replaystate_client
logging.getLogger("replaystate").addHandler(logging.StreamHandler(sys.stdout))
litellm.callbacks = [replaystate_client.Hook(timeout=30).litellm_plugin()]
place = {"model": "openai/gpt-5.6", "api_base": sys.argv[1], "api_key": "acme"}
bridged = place | {"model": "openai/responses/gpt-5.6"}
chat = place | {"model": "deepseek/deepseek-reasoner"}
history = [{"role": "user", "content": "Hi"}]

async def covered():
    for each in chat, bridged:
        await litellm.acompletion(messages=history, **each)
        await litellm.aresponses(input="Hi", **each if each is chat else place)

with replaystate_client.thread(sys.argv[2]):
    asyncio.run(covered())
    print("sync")
    for _ in range(2):
        litellm.completion(messages=history, **chat)
        litellm.responses(input="Hi", **place)
"""


def test_the_sync_functions_are_warned_of_once(service, provider, thread_id):
    output = run(SDKS, "-c", SYNC, provider.url, thread_id, env=environment(service))
    assert [line.partition(" is not covered")[0] for line in output.splitlines()] == [
        "sync",
        "LiteLLM's completion",
        "LiteLLM's responses",
    ]
