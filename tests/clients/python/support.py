"""The environments that `make toolchain` builds for the Python client's tests."""

import os
import subprocess
from pathlib import Path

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
