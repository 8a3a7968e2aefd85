"""The environments that `make toolchain` builds for the Python client's tests."""

import hashlib
import hmac
import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from tests.support.conversations import Answer, Call, result

ROOT = Path(__file__).parents[3]
CLIENT = ROOT / "clients/python"
UV = ROOT / ".tools/uv/bin/uv"
SDKS = ROOT / ".tools/sdks/bin/python"
OLDEST = ROOT / ".tools/grpc-oldest/bin/python"

# Nothing may call home, or find a developer's own credentials.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


def environment(service, **more):
    settings = {"REPLAYSTATE_ADDRESS": service.address, "REPLAYSTATE_TOKEN": service.token}
    return OFFLINE | settings | more


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def application(name, service):
    """Starts one of the applications beside this file, and gives a function that calls it."""
    command = [SDKS, Path(__file__).with_name(name)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(service), **pipes) as process:

        def ask(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def follow(history, reply):
    """Appends an answer as an application that keeps only text and calls would, and a next cue."""
    assert "error" not in reply, reply["error"]
    own_id = f"call_{len(history)}"  # Gemini gives none, and the others need one.
    calls = tuple(Call(id_ or own_id, "look_up", arguments) for id_, arguments in reply["calls"])
    history.append(Answer(None, reply["text"], calls, None, None))
    history.extend(map(result, calls) if calls else ["And tomorrow?"])


def is_well_signed(exchange, secret="stand-in"):
    """AWS's check of a SigV4 signature, for a request without a query."""
    headers = exchange.headers
    scope, names, signature = re.search(
        r"Credential=\w+/(.*), SignedHeaders=(.*), Signature=(.*)", headers["authorization"]
    ).groups()
    listed = "".join(f"{name}:{headers.get(name)}\n" for name in names.split(";"))
    body = hashlib.sha256(exchange.raw).hexdigest()
    request = hashlib.sha256(f"POST\n{quote(exchange.path)}\n\n{listed}\n{names}\n{body}".encode())
    text = f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{request.hexdigest()}"
    key = f"AWS4{secret}".encode()
    for part in *scope.split("/"), text:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex() == signature
