"""The manual's commands exist, and those of its walk-throughs run as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from replaystate.cli.main import main
from tests.docs.pages import PAGES, ROOT, blocks, spans
from tests.rpc.samples import CALLING, LOOP
from tests.support.conversations import OPENAI
from tests.support.service import Service


def mentions(page, program):
    """What follows each use of `program` in a page's code."""
    code = "\n".join([*blocks(page, "sh"), *spans(page)]).replace("\\\n", " ")
    return re.findall(rf"(?:^|\| |\()\s*{program} +([a-z][^\n#|>]*)", code, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_exist(page):
    for line in mentions(page, "replaystate"):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words:
            command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
        flags = {flag for option in command.params for flag in option.opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize("page", PAGES)
def test_make_targets_exist(page):
    files = [ROOT / "Makefile", *ROOT.glob("[!.]*/*.mk"), *ROOT.glob("clients/*/*.mk")]
    targets = re.findall(r"^([\w-]+):", "\n".join(file.read_text() for file in files), re.MULTILINE)
    assert {line.split()[0] for line in mentions(page, "make")} <= set(targets)


@pytest.fixture
def service():
    """A service of the test's own, since the pages name their tenant and change the keys."""
    with Service() as running:
        yield running


@pytest.fixture
def shell(service, tmp_path):
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "REPLAYSTATE_ADDRESS": service.address,
        "REPLAYSTATE_DATA_DIR": str(service.data_dir),
    }

    def run(script):
        done = subprocess.run(
            ["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_the_rollout(service, shell, tmp_path):
    observe, check, enforce, go_back = blocks("docs/rollout.md", "sh")
    shell(observe)
    token = (tmp_path / "agents.token").read_text().strip()
    assert service.step(
        "support-4711", OPENAI.but(account=""), ["Hi."], CALLING, token=token
    ).observed

    (tmp_path / "request.json").write_text(json.dumps(OPENAI.request(*LOOP)))
    shown = shell(check)
    assert "api.openai.com" in shown
    assert "restored" in shown
    assert '"encrypted_content": "[redacted]"' in shown

    for script, mode in (enforce, "enforce"), (go_back, "observe"):
        shell(script)
        assert re.search(rf"^acme +{mode} ", shell("replaystate tenant list"), re.MULTILINE)


def test_tenants_and_tokens(shell):
    tenants, tokens = blocks("docs/security.md", "sh")
    first_id = shell(tenants).split("_")[1]
    shell(tokens.replace(" ID", f" {first_id}"))
    listed = json.loads(shell("replaystate token list acme --json"))
    assert [token["status"] for token in listed] == ["revoked", "active", "active", "active"]


def test_the_key_rotation(service, shell):
    page = (ROOT / "docs/security.md").read_text()
    add, *rest = re.findall(r"^\| \d \| `(.*?)`", page, re.MULTILINE)
    service.step("thread", OPENAI, ["Hi."], CALLING)
    (old,) = json.loads(shell("replaystate keys list --json"))

    new = shell(add).strip()
    shell("\n".join(rest).replace("NEW", new).replace("OLD", old["id"]))

    assert [key["id"] for key in json.loads(shell("replaystate keys list --json"))] == [new]
    service.restart()
    assert len(service.inspect("thread").turns) == 1
