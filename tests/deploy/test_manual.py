"""The commands and values of the operations page, with the real kubectl, Helm and Compose."""

import json
import re
import shlex

import pytest
import trustme
import yaml

from tests.deploy.pods import Pod
from tests.deploy.tools import CHART, DEPLOY, ROOT, run, template
from tests.docs.pages import blocks, mentions, spans

pytestmark = pytest.mark.toolchain

PAGE = "docs/operations.md"
URLS = {
    "SERVICE_URL": "postgresql://service:a%3Db@db/name?x=1",
    "OWNER_URL": "postgresql://owner@db",
}


def block(start):
    (found,) = [text for text in blocks(PAGE, "sh") if text.startswith(start)]
    return found


def test_the_secrets_are_those_that_the_install_needs(cluster, thread_id, tmp_path):
    certificate = trustme.CA().issue_cert("replaystate.agents.svc")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
    certificate.private_key_pem.write_to_path(tmp_path / "tls.key")
    (tmp_path / "deploy").symlink_to(DEPLOY)

    def follow(script):
        env = cluster.env | URLS | {"REGISTRY": "registry.test"}
        return run("sh", "-ec", script.replace("agents", thread_id), env=env, cwd=tmp_path)

    follow(block("kubectl create"))
    # With no node, the real install would wait for ever.
    release = follow(f"{block('helm install').rstrip()} --dry-run=server --hide-notes")
    manifests = yaml.safe_load_all(release.partition("HOOKS:")[2].replace("MANIFEST:", ""))
    by_kind = {manifest["kind"]: manifest for manifest in manifests if manifest}

    for kind, url in ("Job", "OWNER_URL"), ("Deployment", "SERVICE_URL"):
        admit = ["-n", thread_id, "create", "--dry-run=server", "--filename=-", "--output=json"]
        workload = json.loads(cluster.kubectl(*admit, input=json.dumps(by_kind[kind])))
        pod = Pod(cluster, workload, tmp_path / kind)
        assert pod.env["REPLAYSTATE_DATABASE_URL"] == URLS[url]
    for kind in "ServiceMonitor", "PrometheusRule":
        assert by_kind[kind]["metadata"]["labels"]["release"] == "monitoring"


@pytest.mark.parametrize("program", ["docker compose", "helm", "kubectl"])
def test_subcommands_and_flags_exist(program):
    """Each of them refuses an unknown flag, and names the subcommand in its help."""
    lines = mentions(PAGE, program)
    assert lines
    for line in lines:
        words = shlex.split(line.rstrip(")"))
        subcommand = words[2] if words[0].startswith("-") else words[0]
        later = range(words.index(subcommand), len(words))
        before = next((at for at in later if words[at].startswith("-")), len(words))
        command = [program.replace(" ", "-"), *words[:before], "--help", *words[before:]]
        assert re.search(rf"Usage:\s+{program} {subcommand}\b", run(*command, cwd=ROOT)), line


def test_the_named_values_exist():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    named = [re.match(r"(\w+)\.(\w+)", span) for span in spans(PAGE)]
    named = [
        found.groups() for found in named if found and found[1] in values and found[2] != "json"
    ]
    assert len(named) > 10
    assert [name for name in named if name[1] not in values[name[0]]] == []


def test_the_alerts_overrides_apply(tmp_path):
    (tmp_path / "values.yaml").write_text(*blocks(PAGE, "yaml"))
    rules = template(
        "--set=prometheusRule.enabled=true,serviceMonitor.enabled=true",
        f"--values={tmp_path / 'values.yaml'}",
    )
    assert "> 0.25" in rules
    assert "ReplayStateReplicaDown" not in rules
