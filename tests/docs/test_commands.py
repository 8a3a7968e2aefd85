"""The manual's commands exist, and those of its walk-throughs run as they are written."""

import json
import re

import click
import pytest

from replaystate.cli.main import main
from tests.docs.pages import PAGES, ROOT, blocks, mentions
from tests.docs.shell import Shell
from tests.rpc.samples import CALLING, LOOP
from tests.support.conversations import OPENAI
from tests.support.service import Service


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_exist(page):
    for line in mentions(page, "(?:replaystate|admin)"):
        command, words = main, line.split()
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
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
    return Shell(
        tmp_path, REPLAYSTATE_ADDRESS=service.address, REPLAYSTATE_DATA_DIR=service.data_dir
    )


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


def test_a_connection_to_the_embedded_postgres(service, shell):
    connect = blocks("docs/storage.md", "sh")[0].replace("DIR", str(service.data_dir))
    assert "(1 row)" in shell(f"echo 'SELECT' | {connect}")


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
