"""No image is built. The Dockerfile's commands run as plain processes, under a scratch root."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.deploy.tools import ALERTS, DASHBOARD, DEPLOY, ROOT, attempt, background, run
from tests.support.service import free_addresses, wait_until

pytestmark = pytest.mark.toolchain

DOCKERFILE = DEPLOY / "Dockerfile"
LISTENERS = ["REPLAYSTATE_LISTEN", "REPLAYSTATE_HEALTH_LISTEN", "REPLAYSTATE_METRICS_LISTEN"]


def instructions(keyword):
    lines = DOCKERFILE.read_text().replace("\\\n", "").splitlines()
    return [line.partition(" ")[2] for line in lines if line.startswith(f"{keyword} ")]


def image_environment():
    return dict(pair.split("=", 1) for pair in shlex.split(*instructions("ENV")))


def container_environment(root, settings):
    """With paths under `root`, and free loopback ports."""
    env = image_environment() | settings | dict(zip(LISTENERS, free_addresses(3), strict=True))
    env = {
        name: f"{root}{value}" if value.startswith("/") else value for name, value in env.items()
    }
    return env | {"PATH": env["PATH"].replace("$PATH", os.defpath)}


def start_command():
    return [*json.loads(*instructions("ENTRYPOINT")), *json.loads(*instructions("CMD"))]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The build stage's result, from only what .dockerignore lets through."""
    root = tmp_path_factory.mktemp("image")
    source = root / "src"
    source.mkdir()
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    for copy in instructions("COPY"):
        *names, destination = copy.split()
        for name in () if copy.startswith("--from") else names:
            assert f"!{name}" in ignored
            put = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            put(ROOT / name, source / destination)
    run(sys.executable, "-m", "venv", root / "base")
    install = instructions("RUN")[0].replace("/opt/", f"{root}/opt/")
    env = os.environ | {"PATH": f"{root}/base/bin:{os.defpath}"}
    run("sh", "-c", install, cwd=source, env=env)
    shutil.rmtree(source)
    shutil.rmtree(root / "base")
    return root


@pytest.fixture(scope="module")
def compose():
    done = attempt("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def mounts(service):
    return {volume["target"]: volume["source"] for volume in service["volumes"]}


def test_hadolint_finds_nothing():
    run("hadolint", "--failure-threshold=style", DOCKERFILE)


def test_the_image_starts_as_compose_sets_it_up(root, compose, database_url):
    settings = compose["replaystate"]["environment"] | {"REPLAYSTATE_DATABASE_URL": database_url}
    env, log = container_environment(root, settings), root / "log"
    healthcheck = json.loads(instructions("HEALTHCHECK")[0].partition("CMD")[2])
    assert "UNAVAILABLE" in attempt(*healthcheck, env=env).stderr

    with background(*start_command(), env=env, log=log) as process:
        wait_until(lambda: process.poll() or attempt(*healthcheck, env=env).returncode == 0)
        assert process.poll() is None, log.read_text()
        assert "default" in run("replaystate", "tenant", "list", env=env)
        process.terminate()
        assert process.wait(30) == 0

    kept = Path(env["REPLAYSTATE_DATA_DIR"])
    assert sorted(path.name for path in kept.iterdir()) == ["keyring", "token"]
    assert settings["REPLAYSTATE_DATA_DIR"] in mounts(compose["replaystate"])


def test_the_image_alone_makes_no_key_that_would_go_with_the_container(root, database_url):
    env = container_environment(root, {"REPLAYSTATE_DATABASE_URL": database_url})
    done = attempt(*start_command(), env=env)
    assert done.returncode == 1
    assert "/etc/replaystate/keyring/keyring" in done.stderr


def test_compose_publishes_on_loopback_only(compose):
    ports = [port for service in compose.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_is_wired(compose):
    def read(service, target):
        return yaml.safe_load(Path(mounts(compose[service])[target]).read_text())

    build = compose["replaystate"]["build"]
    assert Path(build["context"], build["dockerfile"]) == DOCKERFILE

    url = urlsplit(compose["replaystate"]["environment"]["REPLAYSTATE_DATABASE_URL"])
    (socket,) = parse_qs(url.query)["host"]
    assert mounts(compose["replaystate"])[socket] == mounts(compose["postgres"])[socket]
    assert url.path == f"/{compose['postgres']['environment']['POSTGRES_DB']}"

    prometheus = read("prometheus", "/etc/prometheus/prometheus.yml")
    port = image_environment()["REPLAYSTATE_METRICS_LISTEN"].partition(":")[2]
    assert prometheus["scrape_configs"][0]["static_configs"] == [
        {"targets": [f"replaystate:{port}"]}
    ]
    (rules,) = prometheus["rule_files"]
    assert mounts(compose["prometheus"])[f"/etc/prometheus/{rules}"] == str(ALERTS)

    provisioned = "/etc/grafana/provisioning/{}/replaystate.yaml".format
    (source,) = read("grafana", provisioned("datasources"))["datasources"]
    assert source["url"] == f"http://prometheus:{compose['prometheus']['ports'][0]['target']}"
    (provider,) = read("grafana", provisioned("dashboards"))["providers"]
    home = compose["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert str(Path(home).parent) == provider["options"]["path"]
    assert mounts(compose["grafana"])[home] == str(DASHBOARD)
