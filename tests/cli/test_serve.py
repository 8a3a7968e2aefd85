"""Settings that `serve` refuses, each with its cause and before it stores anything."""

import socket
import subprocess
import sys

import pytest

from replaystate.cli.main import COMMANDS
from tests.support.conversations import CLAUDE, answer
from tests.support.service import Service, outcomes, run_cli


@pytest.fixture
def refused(tmp_path):
    def serve(*args):
        ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        done = run_cli("serve", "--data-dir", tmp_path / "data", *ports, *args)
        assert done.returncode in (1, 2)
        assert "Traceback" not in done.stderr
        assert not (tmp_path / "data").exists()
        return done.stderr

    return serve


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "is beyond loopback"),
        (["--listen", "50051"], "is not HOST:PORT"),
        (["--tls-client-ca", "ca.pem"], "needs both --tls-cert and --tls-key"),
        (["--tls-cert", __file__, "--tls-key", __file__], "holds no PEM certificate"),
        (["--trace-reasoning"], "needs --otlp-endpoint"),
    ],
)
def test_a_wrong_setting_is_named(refused, args, cause):
    assert cause in refused(*args)


@pytest.mark.parametrize("flag", ["--listen", "--metrics-listen", "--health-listen"])
def test_a_port_in_use_is_an_error_even_if_its_owner_would_share(refused, flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert f":{port}: Address already in use" in refused(flag, f"localhost:{port}")


def test_a_mistake_in_the_profiles_names_its_place(refused, tmp_path):
    (tmp_path / "mine.toml").write_text('[[profile]]\nhosts = ["a.example"]\ndemote = "maybe"\n')
    message = refused("--profiles", tmp_path / "mine.toml")
    assert "mine.toml" in message
    assert "profile[0].demote" in message


def test_settings_come_from_the_environment(database_url, tmp_path, thread_id):
    members = ", ".join(f'{{url = "{CLAUDE.url}", account = "{name}"}}' for name in ("main", "b"))
    (tmp_path / "mine.toml").write_text(f"[[same_issuer]]\nmembers = [{members}]\n")
    settings = {"PROFILES": f" {tmp_path}/mine.toml\r\n", "CACHE_MIB": "3\n", "LOG_FORMAT": "Text "}
    env = {f"REPLAYSTATE_{name}": value for name, value in settings.items()}
    with Service(database_url=database_url, env=env) as server:
        server.step(thread_id, CLAUDE, ["Hi."], answer(1))
        history = ["Hi.", answer(1).bare, "More."]
        prepared = server.step(thread_id, CLAUDE.but(account="b"), history, answer(2))
        assert outcomes(prepared) == [("restored", None)]
        assert server.metric("replaystate_cache_budget_bytes") == 3 << 20
        assert "level=info event=serving" in server.log()


def test_help_lists_every_command_and_imports_none():
    command = [sys.executable, "-X", "importtime", "-m", "replaystate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(f"  {name} " in done.stdout for name in COMMANDS)
    assert "click" in done.stderr
    assert "grpc" not in done.stderr
