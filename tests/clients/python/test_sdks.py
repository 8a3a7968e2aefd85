"""Each real SDK, against the real service and a strict stand-in provider."""

import subprocess
import threading
from dataclasses import dataclass, field

import pytest

from replaystate.standins import Fate, ProviderError, Reply, StandIn
from replaystate_client import THREAD_HEADER
from tests.clients.python.support import SDKS, application, environment, follow, is_well_signed, run
from tests.support.conversations import BEDROCK_CLAUDE, CLAUDE, DEEPSEEK, GEMINI, OPENAI, answer
from tests.support.service import wait_until

pytestmark = pytest.mark.toolchain

APIS = {
    "responses": OPENAI.but(model="gpt-5.6"),
    "chat": DEEPSEEK,
    "messages": CLAUDE,
    "gemini": GEMINI,
    "converse": BEDROCK_CLAUDE,
    "invoke": CLAUDE.but(model=BEDROCK_CLAUDE.model),
    "signed_messages": CLAUDE.but(model=BEDROCK_CLAUDE.model),
}
every_api = pytest.mark.parametrize("api", APIS)
to_claude = pytest.mark.parametrize("api", ["messages", "converse", "invoke", "signed_messages"])


@pytest.fixture(scope="module")
def ask(service):
    with application("sdk_app.py", service) as running:
        yield running


@dataclass
class Agent:
    """Keeps no state, and builds a new hook and SDK client for every call."""

    ask: object
    settings: dict
    history: list = field(default_factory=lambda: ["Weather?"])

    def call(self, api, provider, *, ask=None, key="acme", mode="enforce", model=None):
        shape = APIS[api]
        return (ask or self.ask)(
            **self.settings,
            api=api,
            mode=mode,
            url=provider.url,
            key=key,
            model=model or shape.model,
            items=shape.items(*self.history),
        )

    def step(self, *args, **options):
        follow(self.history, reply := self.call(*args, **options))
        return reply


@pytest.fixture(params=["whole", "stream", "async-whole", "async-stream"])
def agent(request, ask, thread_id):
    flavour = {"stream": "stream" in request.param, "asynchronous": "async" in request.param}
    return Agent(ask, flavour | {"thread_id": thread_id})


@every_api
@pytest.mark.parametrize("mode", ["enforce", "strict"])
def test_a_tool_loop_that_drops_all_state_gets_it_back(agent, provider, api, mode):
    replies = [agent.step(api, provider, mode=mode) for _ in range(4)]
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED] * 3
    assert (provider.tally.rejected, provider.tally.withheld) == (0, 0)
    assert [reply["events"] for reply in replies] == [["prepared", "captured"]] * 4
    assert [bool(reply["calls"]) for reply in replies] == [True, False] * 2
    assert replies[1]["text"] == provider.exchanges[1].answer.text
    assert replies[0]["saw_state"] == (mode == "enforce")


@every_api
@pytest.mark.parametrize("mode", [None, "observe"])
def test_without_the_hook_the_same_loop_fails_or_loses_reasoning(agent, provider, api, mode):
    agent.step(api, provider, mode=mode)
    reply = agent.call(api, provider, mode=mode)
    if api == "responses":
        assert provider.exchanges[-1].fates == [Fate.WITHHELD]
    else:
        assert "error" in reply and provider.tally.rejected == 1


@every_api
def test_a_switch_of_provider_and_back(agent, provider, other_provider, api):
    elsewhere = "chat" if api != "chat" else "responses"
    for where in [(api, provider), (elsewhere, other_provider), (api, provider)]:
        agent.step(*where)
        agent.step(*where)
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED] * 3
    assert provider.tally.rejected == other_provider.tally.rejected == 0


@pytest.mark.parametrize(
    ("api", "model"), [("responses", None), ("gemini", None), ("converse", "us.openai.gpt-5.6")]
)
def test_an_undeclared_change_of_account_costs_one_retry(agent, provider, api, model):
    agent.step(api, provider, model=model)
    events = agent.step(api, provider, model=model, key="globex")["events"]
    assert events == ["prepared", "recovered", "prepared", "captured"]
    agent.step(api, provider, model=model, key="globex")
    assert provider.tally.rejected == 1
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED]


def test_claude_ignores_another_accounts_reasoning_and_the_thread_goes_on(agent, provider):
    for key in "acme", "globex", "globex":
        agent.step("messages", provider, model="claude-sonnet-5-5", key=key)
    assert provider.exchanges[-1].fates == [Fate.IGNORED, Fate.ACCEPTED]
    assert provider.tally.rejected == 0


@to_claude
@pytest.mark.parametrize("in_stream", [False, True])
def test_a_thread_wedged_by_a_bad_signature_goes_on(agent, api, in_stream):
    agent.history += [answer(1), "And now?"]
    with StandIn(rejects_in_stream=in_stream) as provider:
        assert "Invalid `signature`" in agent.call(api, provider, mode=None)["error"]
        assert "recovered" in agent.step(api, provider)["events"]


@pytest.mark.parametrize("api", ["responses", "converse", "invoke"])
@pytest.mark.parametrize("mode", ["enforce", "strict"])
def test_a_failure_reaches_the_application_and_stores_nothing(agent, provider, service, api, mode):
    provider.script(Reply(error=ProviderError("No such tool."), cut_after=2))
    assert "No such tool." in agent.call(api, provider, mode=mode)["error"]
    assert provider.tally.requests == 1
    assert not service.inspect(agent.settings["thread_id"]).turns


@to_claude
@pytest.mark.parametrize("helps", [True, False])
def test_the_original_request_follows_a_rejection_that_stands(agent, provider, api, helps):
    provider.script(Reply(text="Sunny."))
    agent.step(api, provider)
    second = Reply(text="Rainy.") if helps else Reply(error=ProviderError("No such tool."))
    provider.script(Reply(error=ProviderError("Input is too long.")), second)
    reply = agent.call(api, provider)
    assert provider.tally.requests == 3
    assert reply["events"] == ["prepared", "recovered"] + ["bypassed", "captured"] * helps
    assert reply["text"] == "Rainy." if helps else "Input is too long." in reply["error"]


@to_claude
def test_strict_redacts_an_error(agent, provider, api):
    provider.script(Reply(error=ProviderError(f"Bad input: {{'signature': '{answer(1).blob}'}}")))
    reply = agent.call(api, provider, mode="strict")
    assert "[redacted]" in reply["error"]
    assert answer(1).blob not in reply["error"] + reply["details"]


def test_a_restarted_application_continues(ask, service, provider, thread_id):
    settings = {"stream": True, "asynchronous": False}
    agents = {api: Agent(ask, settings | {"thread_id": f"{thread_id}-{api}"}) for api in APIS}
    for api, agent in agents.items():
        agent.step(api, provider)
    with application("sdk_app.py", service) as restarted:
        for api, agent in agents.items():
            agent.step(api, provider, ask=restarted)
            assert provider.exchanges[-1].fates == [Fate.ACCEPTED]


ABANDONING = """
import sys, boto3, replaystate_client
url, model, thread_id = sys.argv[1:]
keys = {"aws_access_key_id": "acme", "aws_secret_access_key": "any", "region_name": "us-east-1"}
client = replaystate_client.Hook().attach(boto3.client("bedrock-runtime", endpoint_url=url, **keys))
with replaystate_client.thread(thread_id):
    question = {"role": "user", "content": [{"text": "Hi"}]}
    stream = client.converse_stream(modelId=model, messages=[question])["stream"]
print(*next(iter(stream)), flush=True)
stream.close()
input()
"""


def test_a_boto3_stream_arrives_before_its_end_and_can_be_abandoned(service, provider, thread_id):
    provider.script(Reply(pause=threading.Event()))
    command = [SDKS, "-c", ABANDONING, provider.url, BEDROCK_CLAUDE.model, thread_id]
    with subprocess.Popen(
        command, env=environment(service), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"messageStart\n"
        wait_until(lambda: provider.open_connections == 0)
        process.communicate(b"\n")
    assert not service.inspect(thread_id).turns


@pytest.mark.parametrize("api", ["converse", "invoke", "signed_messages"])
def test_the_signature_covers_the_prepared_body(agent, provider, api):
    for _ in range(2):
        agent.step(api, provider)
    assert provider.exchanges[-1].fates == [Fate.ACCEPTED]
    assert is_well_signed(provider.exchanges[-1])
    assert not is_well_signed(provider.exchanges[-1], "another secret")


SIGNING = """
import sys, anthropic, boto3, openai.providers, replaystate_client
url, model, thread_id = sys.argv[1:]
hook = replaystate_client.Hook(on_event=lambda event: print(event.kind), timeout=30)
named = {"default_headers": {replaystate_client.THREAD_HEADER: thread_id}}
for credentials in None, boto3.Session("acme", "renewed").get_credentials():
    http = hook.http_client(aws_credentials=credentials)
    claude = anthropic.AnthropicBedrock(
        "stand-in", "acme", "us-east-1", None, "token", base_url=url, http_client=http, **named
    )
    provider = openai.providers.bedrock(
        region="us-east-1", base_url=url, access_key_id="acme", secret_access_key="stand-in"
    )
    gpt = openai.OpenAI(provider=provider, http_client=http, **named)

    def ask_claude(said):
        return claude.messages.create(model=model, max_tokens=9, messages=said).content[-1].text

    def ask_gpt(said):
        return gpt.responses.create(model="gpt-5.6", input=said, store=False).output_text

    for ask in ask_claude, ask_gpt:
        hello = {"role": "user", "content": "Hi"}
        ask([hello, {"role": "assistant", "content": ask([hello])}, hello])
"""


def test_a_signed_request_is_prepared_only_with_credentials(service, provider, thread_id):
    command = [SDKS, "-c", SIGNING, provider.url, BEDROCK_CLAUDE.model, thread_id]
    events = run(*command, env=environment(service)).split()
    assert events == ["bypassed", "captured"] * 4 + ["prepared", "captured"] * 4
    secrets = ["stand-in"] * 4 + ["stand-in", "renewed"] * 2
    assert all(is_well_signed(*each) for each in zip(provider.exchanges, secrets, strict=True))
    assert not provider.exchanges[5].headers.keys() & {THREAD_HEADER, "x-amz-security-token"}
