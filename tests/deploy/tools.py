"""The deployment's files, and the programs that `make toolchain` installs to check them."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/replaystate"
ALERTS = CHART / "files/alerts.yaml"
DASHBOARD = CHART / "files/dashboard.json"
FULL_VALUES = Path(__file__).with_name("full-values.yaml")
TOOLS = ROOT / ".tools/deploy"

# Nothing is inherited, so no tool finds a developer's own cluster or Docker engine.
ENVIRONMENT = {
    "PATH": f"{TOOLS / 'bin'}:{os.defpath}",
    "HOME": str(TOOLS / "home"),
    "KUBECONFIG": os.devnull,
    "DOCKER_HOST": f"unix://{os.devnull}",
}


def attempt(*command, env=ENVIRONMENT, **options):
    command = [str(word) for word in command]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=180, **options)


def run(*command, **options):
    """Return the output of a command that must succeed."""
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def background(*command, log, env=ENVIRONMENT):
    command = [str(word) for word in command]
    with (
        log.open("ab") as output,
        subprocess.Popen(command, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def template(*options):
    return run("helm", "template", "replaystate", CHART, "--namespace=agents", *options)


def render(*options):
    """Return the chart's objects by "Kind/name"."""
    documents = filter(None, yaml.safe_load_all(template(*options)))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in documents}
