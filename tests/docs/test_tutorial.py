"""The tutorial, typed into one shell as it is printed. Only its ports are swapped for free ones."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.docs.pages import ROOT, fences
from tests.support.service import free_addresses, wait_until

pytestmark = pytest.mark.toolchain


def steps(page):
    """Each shell block, with the lines of the output block after it."""
    found = []
    for language, text in fences(page):
        if language == "sh":
            found.append((text, []))
        else:
            found[-1][1].extend(filter(None, text.splitlines()))
    return found


def missing(lines, output):
    """`...` stands for any text, and the width of a gap does not count."""

    def pattern(line):
        parts = (" +".join(map(re.escape, part.split())) for part in line.split("..."))
        return f"^{'.*'.join(parts)}$"

    return [line for line in lines if not re.search(pattern(line), output, re.MULTILINE)]


@pytest.fixture
def scratch():
    with TemporaryDirectory() as name:
        Path(name).chmod(0o755)  # Under root, Postgres runs as another user.
        yield Path(name)


def test_the_tutorial(scratch):
    address, metrics, provider = free_addresses(3)
    ports = {"9464": metrics.partition(":")[2], "8400": provider.partition(":")[2]}
    env = {k: v for k, v in os.environ.items() if not k.startswith("REPLAYSTATE_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_CONSTRAINT": f"{ROOT}/constraints.txt",
        "TMPDIR": str(scratch),
        "REPLAYSTATE_ADDRESS": address,
        "REPLAYSTATE_LISTEN": address,
        "REPLAYSTATE_METRICS_LISTEN": metrics,
    }

    def localised(text):
        return re.sub("|".join(ports), lambda port: ports[port[0]], text)

    def type_in(script, expected):
        start = len(screen.read_text())
        print(f'{localised(script)}echo "status $?"', file=shell.stdin, flush=True)
        ended = wait_until(lambda: re.search(r"^status (\d+)", shown(start), re.MULTILINE), 300)
        expected = list(map(localised, expected))
        with suppress(AssertionError):
            wait_until(lambda: not missing(expected, shown(start)), 30)
        assert missing(expected, shown(start)) == [], shown(start)
        assert (ended[1] != "0") == ("agent: failed with 400" in expected), shown(start)

    def shown(start):
        return screen.read_text()[start:]

    screen = scratch / "screen"
    with (
        screen.open("a") as output,
        subprocess.Popen(
            "sh",
            cwd=ROOT,
            env=env,
            text=True,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as shell,
    ):
        try:
            for step in steps("docs/tutorial.md"):
                type_in(*step)
        finally:
            os.killpg(shell.pid, signal.SIGTERM)
    assert "Traceback" not in screen.read_text()
