"""`replaystate demo`."""

import signal
import sys

import click

from replaystate.cli.demo.agent import Agent, Model, Step
from replaystate.cli.demo.service import temporary_service
from replaystate.standins import Call, Reply, StandIn

_QUESTION = "Do I need an umbrella in Oslo?"
_LOOK_UP = Reply(
    reasoning="I should check the forecast first.", calls=[Call("forecast", {"city": "Oslo"})]
)


@click.command()
def demo() -> None:
    """Show a tool loop failing, and the service fixing it. Needs no provider key."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Unwind and clean up.
    click.echo(
        "This agent keeps its model's text and tool calls, and loses the reasoning.\n"
        "The providers are local stand-ins. The service and its Postgres are real, and temporary."
    )
    with StandIn() as first, StandIn() as second, temporary_service() as service:
        deepseek = Model("DeepSeek", "deepseek-v4-pro", first)
        openai = Model("OpenAI", "gpt-5.6", second)

        _heading("1. A tool loop without replaystate")
        agent = Agent(service=None)
        _show(agent.ask(deepseek, _QUESTION, _LOOK_UP))
        _show(agent.ask(deepseek, "rain", Reply()), expected_status=400)

        _heading("2. The same loop, with Prepare before each call and Capture after it")
        agent = Agent(service)
        _show(agent.ask(deepseek, _QUESTION, _LOOK_UP))
        reply = Reply(reasoning="Rain means yes.", text="Yes, take one.")
        _show(agent.ask(deepseek, "rain", reply))

        _heading("3. A switch of provider: reasoning that it cannot read goes as plain text")
        reply = Reply(reasoning="It is raining, so shoes get wet.", text="Yes, boots too.")
        _show(agent.ask(openai, "And boots?", reply))

        _heading("4. A switch back: the original state returns")
        reply = Reply(reasoning="Nobody needs them in the rain.", text="No, leave them.")
        _show(agent.ask(deepseek, "Sunglasses?", reply))
    click.echo("\nThe temporary service and its data are gone. docs/tutorial.md hooks a real SDK.")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _show(step: Step, expected_status: int = 200) -> None:
    _line(step.speaker, step.said)
    for outcome in step.outcomes:
        _line("Prepare", click.style(outcome, fg="cyan"))
    status = click.style(str(step.status), fg="green" if step.status == 200 else "red")
    _line(step.provider, f"{status} {step.answer}")
    if step.status != expected_status:
        raise click.ClickException(f"expected status {expected_status} from {step.provider}")


def _line(speaker: str, text: str) -> None:
    click.echo(f"   {speaker:<9} {text}")
