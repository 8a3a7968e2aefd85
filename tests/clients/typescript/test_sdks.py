"""The real SDKs, with the package as users install it."""

import subprocess
from contextlib import ExitStack, suppress

import pytest

from replaystate.standins import Fate, StandIn
from tests.clients.driver import NODE, Driver, DriverError, environment
from tests.support.service import TIMEOUT

pytestmark = pytest.mark.toolchain

# The model, and what the SDK's base URL ends in.
SDKS = {
    "responses": ("gpt-5.6", "/v1"),
    "chat": ("deepseek-v4-pro", ""),
    "anthropic": ("claude-opus-5-5", ""),
    "vercel-openai": ("gpt-5.6", "/v1"),
    "vercel-anthropic": ("claude-opus-5-5", "/v1"),
    "vercel-google": ("gemini-3-pro-preview", "/v1beta"),
}


class Application:
    """Its two processes take turns, so each question comes after a restart."""

    def __init__(self, processes, standins, **settings):
        self.processes, self.standins = list(processes), standins
        self.settings = {"hooked": True, "drop": "all", "key": "ours"} | settings
        self.history = []

    def ask(self, sdk, **settings):
        """Return how many answers' state the provider accepted in the tool loop's last request."""
        (model, prefix), standin = SDKS[sdk], self.standins[sdk]
        self.settings |= settings
        self.processes.reverse()
        turn = {"history": self.history, "question": f"Question {len(self.history)}?"}
        where = {"sdk": sdk, "model": model, "url": standin.url + prefix}
        self.history = self.processes[0].ask("turn", **turn, **where, **self.settings)
        assert standin.exchanges[-1].answer.text in str(self.history[-1])
        return standin.exchanges[-1].fates.count(Fate.ACCEPTED)

    def total(self, count):
        return sum(getattr(standin.tally, count) for standin in self.standins.values())


@pytest.fixture(scope="module")
def processes(project, service):
    command, env = [NODE, project / "agent.mjs"], environment(service)
    with Driver(command, env) as first, Driver(command, env) as second:
        yield first, second


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def app(request, processes, thread_id):
    with ExitStack() as stack:
        standins = {sdk: stack.enter_context(StandIn()) for sdk in SDKS}
        yield Application(processes, standins, thread_id=thread_id, streamed=request.param)


@pytest.mark.parametrize("mode", ["enforce", "strict"])
@pytest.mark.parametrize("sdk", SDKS)
def test_state_that_the_application_drops_is_restored(app, sdk, mode):
    assert [app.ask(sdk, mode=mode), app.ask(sdk)] == [1, 3]
    assert (app.total("rejected"), app.total("withheld")) == (0, 0)


@pytest.mark.parametrize("sdk", SDKS)
def test_without_the_hook_it_is_lost(app, sdk):
    with suppress(DriverError):
        app.ask(sdk, hooked=False)
    first, second = app.standins[sdk].exchanges
    assert first.answer.token
    assert second.fates == [Fate.WITHHELD] or "reasoning_content" in second.rejection.message


SWITCHES = [
    ("responses", "anthropic", "chat"),
    ("vercel-openai", "vercel-anthropic", "vercel-google"),
]


@pytest.mark.parametrize("sdks", SWITCHES, ids=lambda sdks: sdks[0])
def test_a_thread_moves_between_providers(app, sdks):
    assert [app.ask(sdk) for sdk in (*sdks, sdks[0])] == [1, 1, 1, 3]
    assert (app.total("rejected"), app.total("withheld"), app.total("tolerated")) == (0, 0, 0)


@pytest.mark.parametrize("sdks", SWITCHES, ids=lambda sdks: sdks[0])
def test_without_the_hook_a_move_loses_reasoning(app, sdks):
    assert [app.ask(sdk, hooked=False) for sdk in (*sdks[:2], sdks[0])] == [0, 0, 0]
    assert app.total("withheld")


@pytest.mark.parametrize("sdk", ["responses", "vercel-openai", "vercel-google"])
def test_an_undeclared_change_of_account_costs_one_unseen_rejection(app, sdk):
    assert [app.ask(sdk), app.ask(sdk, key="theirs"), app.ask(sdk)] == [1, 1, 3]
    assert (app.total("rejected"), app.total("withheld")) == (1, 0)


def test_without_the_hook_a_change_of_account_wedges_the_thread(app):
    app.ask("vercel-google", drop="nothing", hooked=False)
    with pytest.raises(DriverError, match="Corrupted thought signature"):
        app.ask("vercel-google", key="theirs")
    assert app.ask("vercel-google", hooked=True) == 1


@pytest.mark.parametrize(
    "settings", [{"hooked": False}, {"mode": "observe"}, {"mode": "enforce"}], ids=str
)
def test_the_default_requests_with_item_references_keep_working(app, settings):
    assert [app.ask("vercel-openai", drop="nothing", **settings) for _ in range(2)] == [1, 3]
    sent = app.standins["vercel-openai"].exchanges[-1].body["input"]
    assert "item_reference" in {item.get("type") for item in sent}
    assert app.total("rejected") == 0


def test_the_hook_can_join_a_thread_of_item_references(app):
    app.ask("vercel-openai", drop="nothing", hooked=False)
    assert app.ask("vercel-openai", hooked=True) == 3


@pytest.mark.parametrize(
    ("settings", "accepted"),
    [
        ({"drop": "reasoning"}, [1, 3]),
        ({"drop": "nothing", "mode": "strict"}, [1, 3]),
        ({"drop": "reasoning", "hooked": False}, [0, 0]),
    ],
    ids=str,
)
def test_only_the_hook_makes_up_for_missing_item_references(app, settings, accepted):
    assert [app.ask("vercel-openai", **settings) for _ in range(2)] == accepted


def test_langgraph_names_the_thread(app, service, thread_id):
    assert app.ask("anthropic", graph=True) == 1
    assert len(service.inspect(thread_id).turns) == 2


def test_the_example_runs(project, service):
    with StandIn() as openai, StandIn() as anthropic:
        env = environment(service, OPENAI_API_KEY="ours", ANTHROPIC_API_KEY="ours")
        env |= {"OPENAI_BASE_URL": f"{openai.url}/v1", "ANTHROPIC_BASE_URL": f"{anthropic.url}/v1"}
        command = [NODE, project / "examples/vercel-ai.ts"]
        printed = subprocess.check_output(command, env=env, text=True, timeout=TIMEOUT)
    assert openai.exchanges[-1].fates == [Fate.ACCEPTED] * 3
    assert anthropic.exchanges[-1].fates == [Fate.ACCEPTED]
    assert printed.endswith(f"restored 3 of 5 turns\n  {openai.exchanges[-1].answer.text}\n")
