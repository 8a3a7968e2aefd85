import json

import pytest
import yaml

from replaystate.cli.migrate import migrate
from replaystate.cli.serve import serve
from replaystate.rpc.limits import LIMITS
from tests.deploy.tools import (
    ALERTS,
    CHART,
    DASHBOARD,
    FULL_VALUES,
    TOOLS,
    attempt,
    render,
    run,
    template,
)
from tests.safety.support import START_MIB, allowed_for_cache, allowed_for_loads, allowed_for_tenant

pytestmark = pytest.mark.toolchain

FULL = f"--values={FULL_VALUES}"
SERVER, MIGRATION = "Deployment/replaystate", "Job/replaystate-migrate"
VALUES = {
    "default": [],
    "full": [FULL],
    "bare": [
        "--set=tls.enabled=false,migration.enabled=false,dashboard.enabled=false",
        "--set=networkPolicy.enabled=false,podDisruptionBudget.enabled=false",
        "--set=podSecurityContext.runAsUser=null,podSecurityContext.fsGroup=null",
    ],
    "long name on IPv6": [FULL, f"--set=fullnameOverride={'n' * 63},listenHost=[::]"],
}
CHECK_OPERATOR_OBJECTS = """
import json, sys
from cloudcoil.models.prometheus_operator import v1
for each in json.load(sys.stdin):
    getattr(v1, each["kind"]).model_validate(each, extra="forbid")
"""


@pytest.fixture(scope="module")
def admit(cluster):
    cluster.create_restricted_namespace("agents")
    cluster.kubectl("-n", "agents", "create", "serviceaccount", "replaystate")
    return lambda manifests: cluster.admit("agents", manifests)


@pytest.fixture(scope="module")
def full():
    return render(FULL)


def pod_of(workload):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}}
    return pod | {"spec": workload["spec"]["template"]["spec"]}


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_a_restricted_namespace_accepts_the_chart(admit, values):
    run("helm", "lint", "--strict", CHART, *values)
    done = admit(template(*values))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("serverside-applied") == len(render(*values))


@pytest.mark.parametrize("name", [SERVER, MIGRATION])
def test_it_accepts_the_pods_and_refuses_bad_ones(admit, name):
    workload = render(FULL)[name]
    assert container_of(workload)["securityContext"]["readOnlyRootFilesystem"]
    good = admit(json.dumps(pod_of(workload)))
    assert good.returncode == 0, good.stderr

    container_of(workload)["securityContext"]["allowPrivilegeEscalation"] = True
    for bad in (pod_of(workload), workload):
        refused = admit(json.dumps(bad))
        assert refused.returncode != 0
        assert 'PodSecurity "restricted:latest": allowPrivilegeEscalation' in refused.stderr


def test_the_monitoring_objects_fit_the_operators_schema(full):
    def check(*objects):
        python = TOOLS / "python/bin/python"
        return attempt(python, "-c", CHECK_OPERATOR_OBJECTS, input=json.dumps(objects))

    monitor = full["ServiceMonitor/replaystate"]
    done = check(monitor, full["PrometheusRule/replaystate"])
    assert done.returncode == 0, done.stderr
    assert "misspelt" in check(monitor | {"spec": monitor["spec"] | {"misspelt": 1}}).stderr


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_every_variable_is_a_setting_of_its_command(values):
    """The service would not notice a misspelt one."""
    commands = {"serve": serve, "migrate": migrate}
    for each in render(*values).values():
        if each["kind"] in ("Deployment", "Job"):
            container = container_of(each)
            known = {option.envvar for option in commands[container["command"][1]].params}
            unknown = {variable["name"] for variable in container["env"]} - known
            assert unknown <= {"PGSSLROOTCERT", "PGSSLMODE"}


def test_replicas_never_get_the_owners_url_nor_the_migration_the_keys(full):
    assert "owner-url" in json.dumps(full[MIGRATION])
    assert "owner-url" not in json.dumps(full[SERVER])
    assert "root-keys" in json.dumps(full[SERVER])
    assert "root-keys" not in json.dumps(full[MIGRATION])


def test_selectors_find_the_replicas_and_not_the_migration(full):
    def selected(selector):
        pods = {name: full[name]["spec"]["template"]["metadata"] for name in (SERVER, MIGRATION)}
        return [name for name, pod in pods.items() if selector.items() <= pod["labels"].items()]

    for selector in (
        full["Service/replaystate"]["spec"]["selector"],
        full["Service/replaystate-headless"]["spec"]["selector"],
        full["PodDisruptionBudget/replaystate"]["spec"]["selector"]["matchLabels"],
        full["NetworkPolicy/replaystate"]["spec"]["podSelector"]["matchLabels"],
    ):
        assert selected(selector) == [SERVER]
    hook = full["NetworkPolicy/replaystate-migrate"]["spec"]
    assert selected(hook["podSelector"]["matchLabels"]) == [MIGRATION]


def test_each_replica_is_scraped_once_and_no_load_balancer_shows_metrics(full):
    monitor = full["ServiceMonitor/replaystate"]["spec"]
    balanced, headless = full["Service/replaystate"], full["Service/replaystate-headless"]
    wanted = monitor["selector"]["matchLabels"].items()
    assert wanted <= headless["metadata"]["labels"].items()
    assert not wanted <= balanced["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in headless["spec"]["ports"]]
    assert [port["name"] for port in balanced["spec"]["ports"]] == ["grpc"]


def test_an_empty_list_of_peers_allows_nobody():
    policy = render("--set-json=networkPolicy.clients=[]")["NetworkPolicy/replaystate"]
    assert [rule["ports"] for rule in policy["spec"]["ingress"]] == [[{"port": 9464}]]


def test_with_no_cluster_to_ask_the_count_is_left_to_the_autoscaler(full):
    assert "replicas" not in full[SERVER]["spec"]
    assert render()[SERVER]["spec"]["replicas"] == 3


def test_the_memory_limit_covers_a_tenant_at_its_default_limits():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    defaults = {option.name: option.default for option in serve.params}
    limits = defaults["tenant_max_in_flight_mib"], defaults["tenant_max_calls"]
    tenant = allowed_for_tenant(*limits, LIMITS["message_bytes"] >> 20)
    limit_mib = int(values["resources"]["limits"]["memory"].removesuffix("Gi")) << 10
    threads = allowed_for_cache(values["cacheMiB"]) + allowed_for_loads(thread_mib=32)
    assert START_MIB + threads + tenant <= limit_mib


def test_a_new_profile_file_rolls_the_pods():
    one, other = (render(f"--set=profiles=# {n}")[SERVER]["spec"]["template"] for n in (1, 2))
    assert one != other


def test_the_dashboard_is_the_shared_file(full):
    assert full["ConfigMap/replaystate-grafana"]["data"] == {
        "replaystate.json": DASHBOARD.read_text()
    }


def test_the_rules_are_the_shared_file_narrowed_and_overridden(full):
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    job = full["ServiceMonitor/replaystate"]["spec"]["endpoints"][0]["relabelings"][0]
    release = f'job="{job["replacement"]}", namespace="agents"'
    expected = {rule["alert"]: rule for rule in group["rules"]}
    for rule in expected.values():
        rule["expr"] = rule["expr"].strip().replace('job="replaystate"', release)
        anchor = rule["annotations"]["runbook_url"].partition("#")[2]
        rule["annotations"]["runbook_url"] = f"https://example.com/runbook#{anchor}"
    del expected["ReplayStatePurgeLagging"]
    fallback = expected["ReplayStateFallbackRateHigh"]
    fallback |= {"for": "1h", "labels": {"severity": "critical"}}
    fallback["expr"] = fallback["expr"].removesuffix("0.1") + "0.25"
    expiry = expected["ReplayStateCertificateExpiring"]
    expiry["expr"] = expiry["expr"].removesuffix("604800") + "2592000"

    (rendered,) = full["PrometheusRule/replaystate"]["spec"]["groups"]
    assert rendered["rules"] == list(expected.values())


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("replicaCount=2", "replicaCount"),
        ("tls.enable=false", "enable"),
        ("database.existingSecret=", "/database/existingSecret"),
        ("ports.grpc=443", "/ports/grpc"),
        ("ports.health=50051", "ports must differ"),
        ("logLevel=loud", "/logLevel"),
        ("tls.enabled=false", "tls.clientCaSecret needs tls.enabled"),
        ("tracing.endpoint=collector:4317", "/tracing/endpoint"),
        ("tracing.endpoint=", "tracing.reasoning needs tracing.endpoint"),
        ("resources.requests=null", "autoscaling needs resources.requests.cpu"),
        ("serviceMonitor.enabled=false", "prometheusRule needs serviceMonitor.enabled"),
        ("prometheusRule.overrides.Typo.enabled=false", "there is no alert Typo"),
        ("prometheusRule.overrides.ReplayStateDown.threshold=1", "has no threshold"),
    ],
)
def test_a_bad_value_is_refused_by_name(setting, message):
    done = attempt("helm", "template", CHART, FULL, f"--set={setting}")
    assert done.returncode != 0
    assert message in done.stderr
