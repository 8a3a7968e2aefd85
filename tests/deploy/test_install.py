"""From `helm install` to a replayed turn, by the chart's own notes."""

import json
import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
import trustme

from replaystate.v1 import replaystate_pb2 as pb
from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub
from tests.deploy.pods import Pod
from tests.deploy.tools import CHART, FULL_VALUES, TOOLS, attempt, background, run
from tests.support.conversations import UNKNOWN_CHAT, answer
from tests.support.service import CHANNEL_OPTIONS, encode, free_addresses, outcomes, wait_until

pytestmark = pytest.mark.toolchain

# As an editor on Windows saves it.
PROFILES = '\ufeff[[profile]]\r\nhosts = ["models.example.com"]\r\nplaceholder = true\r\n'


class Release:
    def __init__(self, cluster, namespace, scratch):
        self.cluster, self.namespace, self.scratch = cluster, namespace, scratch
        self.authority = trustme.CA()
        self.host = f"replaystate-headless.{namespace}.svc"
        ports = (address.partition(":")[2] for address in free_addresses(3))
        self._local = "listenHost=127.0.0.1,drain.delaySeconds=3"
        self._local += ",ports.grpc={},ports.health={},ports.metrics={}".format(*ports)
        cluster.create_restricted_namespace(namespace)

    def get(self, name):
        return self.cluster.get(self.namespace, name)

    def put_secret(self, name, data):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}
        manifest = json.dumps(secret | {"stringData": data})
        self.cluster.kubectl("-n", self.namespace, "apply", "--filename=-", input=manifest)

    def deploy(self, *options):
        """Install or upgrade, running the migration for Helm. Return how both ended."""
        before = self.get("deployment/replaystate")
        command = ["helm", "upgrade", "--install", "replaystate", CHART, "-n", self.namespace]
        with ThreadPoolExecutor() as pool:
            options = [*options, f"--set={self._local}", "--timeout=60s"]
            helm = pool.submit(attempt, *command, *options, env=self.cluster.env)
            job = wait_until(lambda: self.get("job/replaystate-migrate") or helm.done())
            assert not helm.done(), helm.result().stderr
            pod = Pod(self.cluster, job, self.scratch / job["metadata"]["uid"])
            migration = attempt(*pod.command, env=pod.env)
            assert self.get("deployment/replaystate") == before
            self._finish(job, succeeded=migration.returncode == 0)
            return helm.result(), migration

    def follow(self, commands, pod=None):
        """Run the notes' commands. With no node, `kubectl exec` runs in a process like `pod`."""
        variables = shlex.join(f"{k}={v}" for k, v in (pod.env if pod else {}).items())
        kubectl = f"""kubectl() {{
            case "$3" in
                rollout) {TOOLS}/bin/kubectl "$1" "$2" get "$5" > /dev/null ;;
                exec) {TOOLS}/bin/kubectl "$1" "$2" get "$5" > /dev/null
                    shift 6; env -i {variables} "$@" ;;
                *) {TOOLS}/bin/kubectl "$@" ;;
            esac
        }}\n"""
        return run("sh", "-ec", kubectl + commands, env=self.cluster.env, cwd=self.scratch)

    @contextmanager
    def serving(self):
        pod = Pod(self.cluster, self.get("deployment/replaystate"), self.scratch / "pod")
        log = self.scratch / "log"
        with background(*pod.command, env=pod.env, log=log) as process:
            wait_until(lambda: process.poll() is not None or pod.passes("readinessProbe"))
            assert process.poll() is None, log.read_text()
            assert pod.passes("startupProbe") and pod.passes("livenessProbe")
            yield pod, process
        assert not os.path.lexists(pod.env["HOME"]), "the root file system is read-only"

    def client(self, pod, token, certificate=None):
        pems = [self.authority.cert_pem]
        pems += [certificate.private_key_pem, *certificate.cert_chain_pems] if certificate else []
        credentials = grpc.ssl_channel_credentials(*(pem.bytes() for pem in pems))
        options = [*CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", self.host)]
        stub = ReplayStateServiceStub(
            grpc.secure_channel(pod.address("grpc"), credentials, options)
        )
        metadata = [("authorization", f"Bearer {token.strip()}")]
        return lambda method, **fields: getattr(stub, method)(
            getattr(pb, f"{method}Request")(thread_id="t", target=UNKNOWN_CHAT.target, **fields),
            metadata=metadata,
            timeout=30,
        )

    def _finish(self, job, succeeded):
        now = job["metadata"]["creationTimestamp"]
        if succeeded:
            status, kinds = {"completionTime": now}, ("SuccessCriteriaMet", "Complete")
        else:
            status, kinds = {}, ("FailureTarget", "Failed")
        status |= {"startTime": now, "conditions": [{"type": k, "status": "True"} for k in kinds]}
        patch = ["--subresource=status", "--type=merge", "-p", json.dumps({"status": status})]
        self.cluster.kubectl("-n", self.namespace, "patch", "job/replaystate-migrate", *patch)


@pytest.fixture
def release(cluster, thread_id, tmp_path):
    release = Release(cluster, thread_id, tmp_path)
    certificate = release.authority.issue_cert(release.host)
    pems = {"tls.crt": certificate.cert_chain_pems[0], "tls.key": certificate.private_key_pem}
    release.put_secret("replaystate-tls", {key: pem.bytes().decode() for key, pem in pems.items()})
    return release


@pytest.fixture
def collector():
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"http://127.0.0.1:{port}"
    server.stop(None)


def commands_in_notes(helm):
    assert helm.returncode == 0, helm.stderr
    return re.findall(r"(?:^ {5}.*\n)+", helm.stdout, re.MULTILINE)


def replay_a_turn(call):
    call("Capture", response=encode(UNKNOWN_CHAT.response(answer(1))))
    history = ["Hi", answer(1).bare, "And?", answer(2).bare, "So?"]
    prepared = call("Prepare", request=encode(UNKNOWN_CHAT.request(*history)))
    assert outcomes(prepared) == [("restored", None)]
    return prepared


def test_default_values_install_serve_upgrade_and_drain(release, postgres, database_url):
    role, service_url = postgres.create_role(database_url)
    release.put_secret("replaystate-database", {"url": service_url, "owner-url": database_url})
    helm, migration = release.deploy(f"--set=database.serviceRole={role}")
    assert "Migrated the schema" in migration.stdout
    make_key, make_token = commands_in_notes(helm)
    release.follow(make_key)
    assert (release.scratch / "keyring").stat().st_mode & 0o077 == 0

    with release.serving() as (pod, process):
        call = release.client(pod, release.follow(make_token, pod))
        assert not replay_a_turn(call).repairs

        helm, migration = release.deploy("--reuse-values", "--set=image.tag=next")
        assert helm.returncode == 0, helm.stderr
        assert "up to date" in migration.stdout
        upgraded = release.get("deployment/replaystate")
        assert "replaystate:next" in json.dumps(upgraded)

        helm, migration = release.deploy("--set=database.serviceRole=absent,image.tag=broken")
        assert "no database role" in migration.stderr
        assert helm.returncode != 0
        assert release.get("deployment/replaystate") == upgraded

        process.terminate()
        wait_until(lambda: not pod.passes("readinessProbe"))
        assert pod.passes("livenessProbe")
        replay_a_turn(call)
        assert process.wait(pod.grace_seconds) == 0


def test_autoscaling_keeps_the_live_count(release):
    def count_after(*options):
        helm = ["helm", "upgrade", "--install", "replaystate", CHART, "-n", release.namespace]
        run(*helm, "--set=migration.enabled=false", *options, env=release.cluster.env)
        return release.get("deployment/replaystate")["spec"]["replicas"]

    assert count_after("--set=replicas=5") == 5
    for _ in range(2):
        assert count_after("--set=autoscaling.enabled=true") == 5
    # The autoscaler uses the same subresource.
    scale = ["scale", "deployment/replaystate", "--replicas=7"]
    release.cluster.kubectl("-n", release.namespace, *scale)
    assert count_after("--set=autoscaling.enabled=true,image.tag=next") == 7


def test_full_values_serve_with_mutual_tls_and_profiles(release, postgres, database_url, collector):
    authority = release.authority.cert_pem.bytes().decode()
    url = f"{database_url}?sslmode=disable\n"  # The test's Postgres has no TLS.
    release.put_secret("replaystate-database", {"url": url, "authority": authority})
    release.put_secret("clients", {"ca.crt": authority})
    (release.scratch / "profiles.toml").write_bytes(PROFILES.encode())
    helm, _ = release.deploy(
        f"--values={FULL_VALUES}",
        f"--set=database.ownerUrlKey=url,database.serviceRole=,tracing.endpoint={collector}",
        f"--set-file=profiles={release.scratch / 'profiles.toml'}",
    )
    make_key, make_token = commands_in_notes(helm)
    release.follow(make_key)

    with release.serving() as (pod, _):
        verifying = pod.env | {"REPLAYSTATE_DATABASE_URL": database_url}
        assert "cannot reach Postgres" in attempt("replaystate", "migrate", env=verifying).stderr

        token = release.follow(make_token, pod)
        prepared = replay_a_turn(release.client(pod, token, release.authority.issue_cert("agent")))
        assert [repair.kind for repair in prepared.repairs] == [pb.REPAIR_KIND_PLACEHOLDER]
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            replay_a_turn(release.client(pod, token))

        postgres.kill()
        try:
            wait_until(lambda: not pod.passes("readinessProbe"))
            assert pod.passes("livenessProbe")
        finally:
            postgres.start()
        wait_until(lambda: pod.passes("readinessProbe"))
