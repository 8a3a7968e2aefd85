"""A real Kubernetes API server on loopback. It has no controllers and no nodes."""

import json
import secrets
from contextlib import contextmanager

import trustme

from tests.deploy.tools import ENVIRONMENT, attempt, background, run
from tests.support.service import free_addresses, wait_until


class Cluster:
    def __init__(self, kubeconfig):
        self.env = ENVIRONMENT | {"KUBECONFIG": str(kubeconfig)}

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.env, **options)

    def get(self, namespace, name):
        """Return the object "kind/name", or None."""
        found = self.kubectl("-n", namespace, "get", name, "--ignore-not-found", "-o", "json")
        return json.loads(found or "null")

    def admit(self, namespace, manifests):
        """A workload that breaks the pod security level gets only a warning, so warnings fail."""
        options = ["--server-side", "--dry-run=server", "--warnings-as-errors", "--filename=-"]
        return attempt("kubectl", "-n", namespace, "apply", *options, input=manifests, env=self.env)

    def create_restricted_namespace(self, name):
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, *labels)
        self.kubectl("-n", name, "create", "serviceaccount", "default")

    def define_monitoring_kind(self, kind):
        """Any content passes. The tests check it against the Prometheus Operator's schema."""
        plural = f"{kind.lower()}s"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced",
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            },
        }
        self.kubectl("create", "--filename=-", input=json.dumps(definition))
        wait_until(lambda: attempt("kubectl", "get", plural, env=self.env).returncode == 0)


@contextmanager
def running_cluster(directory):
    clients, peers, api = free_addresses(3)
    authority, token = trustme.CA(), secrets.token_hex()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(directory / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(directory / "cert.pem")
    certificate.private_key_pem.write_to_path(directory / "key.pem")
    (directory / "tokens.csv").write_text(f"{token},operator,1,system:masters\n")
    server = {"server": f"https://{api}", "certificate-authority": "ca.pem"}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (directory / "kubeconfig").touch(0o600)
    (directory / "kubeconfig").write_text(json.dumps(config))
    etcd = [
        f"--data-dir={directory / 'etcd'}",
        f"--listen-client-urls=http://{clients}",
        f"--advertise-client-urls=http://{clients}",
        f"--listen-peer-urls=http://{peers}",
        f"--initial-advertise-peer-urls=http://{peers}",
        f"--initial-cluster=default=http://{peers}",
    ]
    apiserver = [
        f"--etcd-servers=http://{clients}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # The others refuse a loopback address.
        f"--secure-port={api.partition(':')[2]}",
        f"--tls-cert-file={directory / 'cert.pem'}",
        f"--tls-private-key-file={directory / 'key.pem'}",
        f"--token-auth-file={directory / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        f"--service-account-issuer=https://{api}",
        f"--service-account-key-file={directory / 'key.pem'}",
        f"--service-account-signing-key-file={directory / 'key.pem'}",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]
    cluster, log = Cluster(directory / "kubeconfig"), directory / "log"
    with (
        background("etcd", *etcd, log=log),
        background("kube-apiserver", *apiserver, log=log) as process,
    ):

        def is_ready():
            assert process.poll() is None, log.read_text()
            return attempt("kubectl", "get", "--raw=/readyz", env=cluster.env).returncode == 0

        wait_until(is_ready)
        yield cluster
