import codecs
import os

import grpc
import pytest
import trustme

from replaystate.v1 import replaystate_pb2 as pb
from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub
from tests.storage.relay import relay_in_thread
from tests.support.service import CHANNEL_OPTIONS, Service, run_cli, wait_until


def issue(authority, directory):
    """Write a server's files, with the byte order mark and line endings of a Windows editor."""
    server = authority.issue_cert("127.0.0.1")
    pems = {
        "cert": server.cert_chain_pems[0],
        "key": server.private_key_pem,
        "client-ca": authority.cert_pem,
    }
    for name, pem in pems.items():
        (directory / name).write_bytes(codecs.BOM_UTF8 + pem.bytes().replace(b"\n", b"\r\n"))
    return {name: [f"--tls-{name}", directory / name] for name in pems}


def credentials(trusted, issuer=None):
    if issuer is None:
        return grpc.ssl_channel_credentials(trusted.cert_pem.bytes())
    client = issuer.issue_cert("client.example")
    pems = (trusted.cert_pem, client.private_key_pem, client.cert_chain_pems[0])
    return grpc.ssl_channel_credentials(*(pem.bytes() for pem in pems))


def connects(server, credentials):
    with grpc.secure_channel(server.address, credentials, CHANNEL_OPTIONS) as channel:
        try:
            metadata = [("authorization", f"Bearer {server.token}")]
            ReplayStateServiceStub(channel).CheckToken(pb.CheckTokenRequest(), metadata=metadata)
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.UNAVAILABLE
            return False
    return True


def test_tls_refuses_plaintext_but_for_health(database_url, tmp_path):
    authority = trustme.CA()
    flags = issue(authority, tmp_path)
    with Service(*flags["cert"], *flags["key"], database_url=database_url) as server:
        assert connects(server, credentials(authority))
        assert server.metric("replaystate_tls_expiry_timestamp_seconds") > 2e9
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            server.call("CheckToken")
        with grpc.insecure_channel(server.health_address) as channel:
            stub = ReplayStateServiceStub(channel)
            with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
                stub.CheckToken(pb.CheckTokenRequest())


def test_mutual_tls_is_renewed_without_a_restart(database_url, tmp_path):
    old, new = trustme.CA(), trustme.CA()
    flags = [part for flag in issue(old, tmp_path).values() for part in flag]
    with Service(*flags, database_url=database_url, credentials=credentials(old, old)) as server:
        assert server.call("CheckToken").tenant == "default"
        assert not connects(server, credentials(old))
        assert not connects(server, credentials(old, new))

        new.issue_cert("127.0.0.1").private_key_pem.write_to_path(tmp_path / "key")
        wait_until(lambda: "is not the key of" in server.log())
        assert connects(server, credentials(old, old))

        issue(new, tmp_path)
        wait_until(lambda: connects(server, credentials(new, new)))
        assert not connects(server, credentials(new, old))
        assert server.call("CheckToken").tenant == "default"  # Its connection is still open.

        new.issue_cert("me.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "me")
        client = ["--address", server.address, "--ca-file", tmp_path / "client-ca"]
        client += ["--client-cert", tmp_path / "me", "--client-key", tmp_path / "me"]
        checked = run_cli("doctor", *server.store_args, *flags, *client)
        assert checked.returncode == 0, checked.stdout
        assert "the certificate expires on" in checked.stdout


def test_a_certificate_on_a_hung_mount_does_not_freeze_readiness(database_url, tmp_path):
    flags = issue(trustme.CA(), tmp_path)
    with (
        relay_in_thread(database_url) as relay,
        Service(*flags["cert"], *flags["key"], database_url=relay.url) as server,
    ):
        os.mkfifo(tmp_path / "pipe")
        (tmp_path / "pipe").replace(tmp_path / "cert")
        with (tmp_path / "cert").open("wb"):  # Opens once the server reads, which then waits.
            (tmp_path / "cert").unlink()
            relay.drop_replies = True
            wait_until(lambda: server.health() == "NOT_SERVING")
            relay.drop_replies = False
            wait_until(lambda: server.health() == "SERVING")
