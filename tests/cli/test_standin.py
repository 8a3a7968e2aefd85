import signal
import subprocess

import httpx2
import pytest

from tests.support.service import COMMAND, run_cli

ASK = {"model": "gpt-5.6", "input": "Hi"}


@pytest.fixture(scope="module")
def running():
    command = [*COMMAND, "standin", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        url = process.stdout.readline().split()[-1]
        with httpx2.Client(base_url=url, headers={"x-api-key": "a-real-key"}) as http:
            yield http, process.stdout
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def with_schema(schema):
    return ASK | {"tools": [{"type": "function", "name": "f", "parameters": schema}]}


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (ASK, 200, "earlier reasoning: none"),
        (with_schema({"properties": {"anything": True}}), 200, "earlier reasoning: none"),
        (with_schema({"properties": 1}), 400, "malformed"),
        (ASK | {"reasoning": "high"}, 400, "malformed"),
        (ASK | {"model": "\x1b[2J"}, 404, "`\\x1b[2J` does not exist"),
    ],
)
def test_each_request_gets_an_answer_and_a_line_without_its_key(running, body, status, said):
    http, output = running
    assert http.post("/v1/responses", json=body).status_code == status
    line = output.readline()
    assert line.startswith(f"provider: {status} /v1/responses, ")
    assert said in line
    assert "a-real-key" not in line


def test_a_taken_port_is_named(running):
    done = run_cli("standin", "--port", running[0].base_url.port)
    assert (done.returncode, "Choose another with --port" in done.stderr) == (1, True)
