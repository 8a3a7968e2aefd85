"""docs/reference.md says what the code does."""

import re
from pathlib import Path

from prometheus_client.metrics import MetricWrapperBase

from replaystate.cli.explain import explain
from replaystate.cli.main import COMMANDS
from replaystate.cli.serve import serve
from replaystate.rpc import metrics
from replaystate.rpc.errors import CODES
from replaystate.rpc.handlers import Handlers
from replaystate.rpc.limits import LIMITS
from replaystate.rpc.uploads import SLOW_PLACES
from replaystate.wires.exact_json import MAX_DEPTH
from replaystate_storage import MAX_RECORDS, Limits

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text()


def table(heading):
    """The first two columns of the table under a heading."""
    section = re.search(rf"^#+ {heading}\n(.*?)^#", REFERENCE, re.MULTILINE | re.DOTALL)[1]
    rows = re.findall(r"^\| `(.*?)` \|(.*?)\|", section, re.MULTILINE)
    return {name: value.strip().replace("`", "") for name, value in rows}


def defaults(command):
    settings = [option for option in command.params if option.envvar]
    return {
        option.opts[0]: str(option.default) if type(option.default) in (str, int) else ""
        for option in settings
    }


def test_methods():
    methods = Handlers(None, None, None).methods()
    assert table("API") == {method.name: method.permission or "any" for method in methods}


def test_errors():
    assert table("Errors") == {reason: code.name for reason, code in CODES.items()}


def test_limits():
    limits = LIMITS | {
        "json_depth": MAX_DEPTH,
        "thread_turns": MAX_RECORDS,
        "slow_uploads": SLOW_PLACES,
        "calls_in_flight": int(defaults(serve)["--tenant-max-calls"]),
        "bytes_in_flight": int(defaults(serve)["--tenant-max-in-flight-mib"]) << 20,
        "stored_bytes": Limits().stored_bytes,
    }
    assert table("Limits") == {name: f"{value:,}" for name, value in limits.items()}


def test_commands():
    assert list(table("Commands")) == list(COMMANDS)


def test_settings():
    assert all(option.envvar for option in serve.params)
    assert table("Of `serve`") == defaults(serve)
    own = dict(defaults(explain).items() - defaults(serve).items())
    assert table("Of `explain`, `diff` and `doctor`") == own


def test_metrics():
    suffixes = {"counter": "_total", "info": "_info"}
    assert table("Metrics") == {
        metric._name + suffixes.get(metric._type, ""): ", ".join(metric._labelnames)
        for metric in vars(metrics).values()
        if isinstance(metric, MetricWrapperBase)
    }
