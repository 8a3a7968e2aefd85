"""`replaystate standin`."""

import signal
import threading
from collections import Counter

import click

from replaystate.cli.output import safe
from replaystate.standins import Exchange, StandIn


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8400, show_default=True, help="0 is any."
)
def standin(port: int) -> None:
    """Stand in for the providers, to try a hook without a key.

    Give an SDK its address as the base URL. Any API key works, and each is an account of its own.
    It issues reasoning state, rejects or ignores what a real provider would, and prints what
    became of each turn's. It forgets that state when it stops.

    \b
    OpenAI Responses     gpt-5.6, gpt-6.2, deepseek-v4-pro
    OpenAI Chat          deepseek-v4-pro
    Anthropic Messages   claude-opus-4-8, claude-sonnet-5-5
    Gemini               gemini-3-pro-preview
    Bedrock              us.anthropic.claude-opus-4-8
    """
    stopped = threading.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stopped.set())
    try:
        provider = StandIn(port=port, record=_report)
    except OSError as error:
        problem = f"cannot listen on port {port}: {error.strerror}. Choose another with --port"
        raise click.ClickException(problem) from None
    with provider:
        click.echo(f"provider: serving at {provider.url}")
        stopped.wait()


def _report(exchange: Exchange) -> None:
    """Without the account, which may be a real key."""
    if exchange.rejection:
        verdict = exchange.rejection.message
    else:
        fates = ", ".join(f"{count} {fate}" for fate, count in Counter(exchange.fates).items())
        verdict = f"earlier reasoning: {fates or 'none'}"
    click.echo(safe(f"provider: {exchange.status} {exchange.path}, {verdict}"))
