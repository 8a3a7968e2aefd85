"""`explain`, `diff` and `doctor`, against a running service."""

import json
import socket
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from replaystate.v1 import replaystate_pb2 as pb
from tests.rpc.samples import CALLING, LOOP, WRONG_ISSUER
from tests.support.admin_cli import AdminCli
from tests.support.conversations import CLAUDE, DEEPSEEK, KIMI, OPENAI, answer
from tests.support.service import free_addresses, run_cli


@pytest.fixture
def cli(service, monkeypatch):
    monkeypatch.setenv("REPLAYSTATE_ADDRESS", service.address)
    return AdminCli(data_dir=service.data_dir)


@pytest.fixture
def diff_args(thread_id, tmp_path):
    def save(provider, request, encoding="utf-8"):
        text = request if isinstance(request, str) else json.dumps(request, indent=2)
        (tmp_path / "saved.json").write_text(text, encoding, newline="\r\n")
        wire = pb.Wire.Name(provider.target.wire).removeprefix("WIRE_")
        target = ["--wire", wire, "--url", provider.url, "--account", provider.account]
        return ["diff", thread_id, tmp_path / "saved.json", *target]

    return save


def test_explain_lists_turns_and_cures(service, cli, thread_id):
    service.step(thread_id, OPENAI, ["Hi."], CALLING)
    receipt = service.step(thread_id, OPENAI, LOOP, answer(2)).receipt
    service.recover(thread_id, OPENAI.target, receipt, 400, WRONG_ISSUER)
    service.step(thread_id, CLAUDE.but(account="\x1b[2J[bold]"), ["Hi."], answer(3))

    explained = cli.json("explain", thread_id)
    assert [(t["turn"], t["after"], t["issuer"]) for t in explained["turns"]] == [
        (1, None, "api.openai.com"),
        (2, 1, "api.openai.com"),
        (3, None, "api.anthropic.com"),
    ]
    assert explained["turns"][0]["quarantined"]
    assert "quarantine" in explained["cures"][0]["cure"]
    table = cli("explain", thread_id)
    assert "\\x1b[2J[bold]" in table
    assert explained["cures"][0]["rejection"] in table
    assert "Give each account its own label" in table
    assert CALLING.thought not in table


def test_a_token_file_flag_wins_over_the_token_variable(service, cli, thread_id, monkeypatch):
    monkeypatch.setenv("REPLAYSTATE_TOKEN", "wrong")
    assert "UNAUTHENTICATED" in cli.error("explain", thread_id)
    assert cli.json("explain", thread_id, "--token-file", service.data_dir / "token")["turns"] == []


def test_explain_reads_every_page(service, cli, thread_id):
    choices = [DEEPSEEK.response(answer(n))["choices"][0] | {"index": n} for n in range(1001)]
    for start in range(0, len(choices), 100):
        response = DEEPSEEK.response(answer(0)) | {"choices": choices[start : start + 100]}
        service.capture(thread_id, DEEPSEEK.target, response)
    assert [turn["turn"] for turn in cli.json("explain", thread_id)["turns"]] == [*range(1, 1002)]


def test_explain_says_what_is_in_the_way(cli, thread_id, tmp_path):
    assert "Tenant default has no captured turn" in cli.run("explain", thread_id).stderr
    assert "UNAUTHENTICATED" in cli.error("explain", thread_id, "--token", "wrong")
    assert "cannot read a token" in cli.error("explain", thread_id, "--data-dir", tmp_path)
    assert "no service answers" in cli.error("explain", thread_id, "--address", *free_addresses(1))
    assert "is not HOST:PORT" in cli.error("explain", thread_id, "--address", "50051")
    assert "Did you mean 'explain'?" in cli.error("explian", thread_id, status=2)
    token = cli("token", "create", "default", "--permission", "replay")
    (tmp_path / "token").write_text(f"{token}\r\n", "utf-8-sig")
    assert "`inspect`" in cli.error("explain", thread_id, "--token-file", tmp_path / "token")


def test_the_first_token_goes_only_to_loopback_unasked(service, thread_id, monkeypatch):
    monkeypatch.setattr("replaystate_storage.settings.default_data_dir", lambda: service.data_dir)
    explain = ["explain", thread_id, "--address"]
    assert AdminCli().json(*explain, service.address)["turns"] == []
    # The same service, by an address that is not a loopback one.
    elsewhere = service.address.replace("127.0.0.1", "http://0.0.0.0")
    assert "needs a token" in AdminCli().error(*explain, elsewhere)


def test_commands_use_no_proxy_and_trust_no_look_up(service, thread_id):
    # The same service again: 0.0.0.0 is no loopback address, and 127.1 is one only once resolved.
    explain = ["explain", thread_id, "--token", service.token, "--address"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = {"grpc_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_grpc_proxy": ""}
        direct = run_cli(
            *explain, service.address.replace("127.0.0.1", "http://0.0.0.0"), env=proxy
        )
    assert direct.returncode == 0, direct.stderr
    resolved = service.address.replace("127.0.0.1", "127.1")
    assert "needs a token" in AdminCli().error("explain", thread_id, "--address", resolved)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_diff_shows_restored_state_redacted(service, cli, thread_id, diff_args, encoding):
    service.step(thread_id, CLAUDE, ["Hi."], CALLING)
    shown = cli.json(*diff_args(CLAUDE, CLAUDE.request(*LOOP), encoding))
    assert shown["outcomes"] == [{"item": 1, "action": "restored", "why": None}]
    changed = [line[0] + line[1:].strip(" ,") for line in shown["diff"][2:] if line[0] in "+-"]
    assert set(changed) == {
        "+{",
        '+"type": "thinking"',
        f'+"thinking": "[{len(CALLING.thought)} characters]"',
        '+"signature": "[redacted]"',
        "+}",
    }


def test_diff_says_why_and_shows_reasoning_on_request(service, cli, thread_id, diff_args):
    service.step(thread_id, KIMI, ["Hi."], CALLING)
    args = diff_args(DEEPSEEK, DEEPSEEK.request(*LOOP))
    table = cli(*args)
    assert [line.split() for line in table.splitlines()[1:3]] == [
        ["1", "demoted", "issuer_mismatch"],
        ["1", "repaired", "placeholder"],
    ]
    assert CALLING.thought not in table
    assert CALLING.thought in cli(*args, "--show-reasoning")


def test_diff_treats_uncaptured_state_as_a_hook_does(cli, diff_args):
    request = CLAUDE.request(*LOOP)
    request["messages"][1]["content"] = CLAUDE.response(CALLING)["content"]
    args = diff_args(CLAUDE, request)
    assert [row["action"] for row in cli.json(*args)["outcomes"]] == ["kept"]
    assert [row["action"] for row in cli.json(*args, "--strict")["outcomes"]] == ["stripped"]
    assert "Tenant default holds no state" in cli.run(*args).stderr


def test_diff_shows_an_observing_tenant_the_changes_and_counts_none(
    service, cli, thread_id, diff_args
):
    token = cli("tenant", "create", thread_id, "--mode", "observe")
    service.step(thread_id, CLAUDE, ["Hi."], CALLING, token=token)
    shown = cli(*diff_args(CLAUDE, CLAUDE.request(*LOOP)), "--token", token)
    assert '"signature": "[redacted]"' in shown
    assert service.metric("replaystate_new_turns_total", tenant=thread_id) == 0
    service.prepare(thread_id, CLAUDE.target, CLAUDE.request(*LOOP), token=token)
    assert service.metric("replaystate_new_turns_total", tenant=thread_id) == 1


def test_diff_ignores_the_order_of_keys(service, cli, thread_id, diff_args):
    service.step(thread_id, CLAUDE, ["Hi."], CALLING)
    request = CLAUDE.request(*LOOP)
    blocks = CLAUDE.response(CALLING)["content"]
    request["messages"][1]["content"] = [dict(reversed(block.items())) for block in blocks]
    shown = cli.run(*diff_args(CLAUDE, request))
    assert shown.stdout.split() == ["ITEM", "ACTION", "WHY", "1", "restored", "-"]
    assert shown.stderr == ""


def test_diff_names_the_place_of_broken_json(cli, diff_args):
    assert "line 2" in cli.error(*diff_args(CLAUDE, '{"model": "m",\n"messages": [}'))


def findings(cli, *args, status):
    rows = json.loads(cli.run("doctor", "--json", *args, status=status).stdout)
    return {row["check"]: row["status"] for row in rows}


def test_doctor_passes_a_sound_service(cli):
    checks = ("database", "migrations", "keys", "profiles", "service", "token")
    assert findings(cli, status=0) == dict.fromkeys(checks, "ok") | {"tls": "skipped"}


def test_doctor_finds_each_fault(cli, database_url, tmp_path):
    def failed(*args):
        return [name for name, s in findings(cli, *args, status=1).items() if s == "failed"]

    (nowhere,) = free_addresses(1)
    AdminCli(keyring_file=tmp_path / "keyring")("keys", "add")
    assert failed("--database-url", f"postgresql://me@{nowhere}/db") == ["database"]
    assert failed("--database-url", database_url) == ["migrations"]
    assert failed("--keyring-file", tmp_path / "keyring") == ["keys"]
    assert failed("--profiles", tmp_path / "keyring") == ["profiles"]
    assert failed("--address", nowhere) == ["service"]
    assert failed("--token", "wrong") == ["token"]


@pytest.mark.parametrize(("days", "finding"), [(90, "ok"), (3, "warning"), (-1, "failed")])
def test_doctor_watches_the_certificate(cli, tmp_path, days, finding):
    expiry = datetime.now(UTC) + timedelta(days=days)
    issued = trustme.CA().issue_cert("localhost", not_after=expiry)
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    files = ("--tls-cert", tmp_path / "pem", "--tls-key", tmp_path / "pem")
    assert findings(cli, *files, status=int(finding == "failed"))["tls"] == finding
