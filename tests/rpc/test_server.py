"""A replica's life: health, deadlines, outages, the drain and the log."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import asyncpg
import grpc
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.rpc.samples import CALLING, LOOP
from tests.support.conversations import CLAUDE, answer
from tests.support.postgres import database_name, sql
from tests.support.service import Service, encode, outcomes, refusal, wait_until

WAITING = "SELECT FROM pg_stat_activity WHERE datname = $1 AND wait_event_type = 'Lock'"


@pytest.fixture(scope="module")
def server(postgres):
    limits = ("--tenant-max-in-flight-mib", 1, "--max-connection-age", 0.5)
    with Service(*limits, "--log-level", "debug", database_url=postgres.create_database()) as it:
        yield it


@asynccontextmanager
async def records_locked(url):
    """Calls that touch a thread wait inside Postgres until the block ends."""
    connection = await asyncpg.connect(url)
    try:
        await connection.execute("BEGIN; LOCK replaystate.records")
        yield
    finally:
        await connection.close()


def waiting_statements(url):
    return len(sql(url, WAITING, database_name(url)))


async def test_a_deadline_ends_the_statement_in_postgres(server, thread_id):
    url = server.database_url
    async with records_locked(url):
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(server.step, thread_id, CLAUDE, ["Hi."], CALLING, timeout=1)
            wait_until(lambda: waiting_statements(url))
            assert call.exception().code() is grpc.StatusCode.DEADLINE_EXCEEDED
        wait_until(lambda: not waiting_statements(url))
    wait_until(lambda: server.metric("replaystate_errors_total", code="deadline_exceeded") == 1)
    server.step(thread_id, CLAUDE, ["Hi."], CALLING)


async def test_a_call_without_a_deadline_is_given_one(database_url, monkeypatch):
    hurried = (
        "from replaystate.rpc import edge; edge.DEFAULT_DEADLINE_SECONDS = 0.2\n"
        "from replaystate.cli.main import main; main()"
    )
    monkeypatch.setattr("tests.support.service.COMMAND", [sys.executable, "-c", hurried])
    with Service(database_url=database_url) as service:
        async with records_locked(database_url):
            with pytest.raises(grpc.RpcError) as caught:
                service.prepare("thread", CLAUDE.target, CLAUDE.request("Hi."), timeout=None)
            assert caught.value.code() is grpc.StatusCode.DEADLINE_EXCEEDED
            wait_until(lambda: not waiting_statements(database_url))


async def test_bytes_in_flight_are_limited(server, thread_id):
    request = CLAUDE.request("x" * (2 << 20))
    with ThreadPoolExecutor(1) as pool:
        async with records_locked(server.database_url):
            lone = pool.submit(server.prepare, thread_id, CLAUDE.target, request)
            wait_until(lambda: waiting_statements(server.database_url))
            refused = refusal(server.call, "Redact", json=b"{}")
        assert lone.result().request == encode(request)
    assert refused == ("RESOURCE_EXHAUSTED", "TOO_BUSY", {"limit": "bytes_in_flight"})
    assert server.call("Redact", json=b"{}").json == b"{}"


def test_a_thread_is_sound_after_its_caller_gave_up(server, thread_id):
    history = [item for number in range(4000) for item in ("More.", answer(number))]
    request = CLAUDE.request(*history)
    message = {"thread_id": thread_id, "target": CLAUDE.target, "request": encode(request)}
    call = server.start_call("Prepare", **message)
    wait_until(lambda: server.metric("replaystate_bytes_in_flight") or call.done())
    call.cancel()
    wait_until(lambda: not server.metric("replaystate_calls_in_flight"))
    prepared = server.prepare(thread_id, CLAUDE.target, request)
    assert outcomes(prepared) == [("stripped", "unknown_state")] * 4000


def test_old_connections_are_replaced_without_a_failed_call(server):
    port, seen = int(server.address.rpartition(":")[2]), set()

    def has_reconnected_twice():
        server.call("CheckToken")
        sockets = psutil.Process().net_connections()
        seen.update(each.laddr.port for each in sockets if each.raddr and each.raddr.port == port)
        return len(seen) >= 3

    wait_until(has_reconnected_twice)


def test_readiness_follows_postgres_and_liveness_does_not(server, postgres, thread_id):
    server.step(thread_id, CLAUDE, ["Hi."], CALLING)
    request = CLAUDE.request(*LOOP)
    postgres.kill()
    try:
        refused = refusal(server.prepare, thread_id, CLAUDE.target, request)
        assert refused == ("UNAVAILABLE", "DATABASE_UNAVAILABLE", {})
        wait_until(lambda: server.health() == "NOT_SERVING")
        assert server.health("replaystate.v1.ReplayStateService") == "NOT_SERVING"
        assert server.health("liveness") == "SERVING"
        assert server.metric("replaystate_database_up") == 0
    finally:
        postgres.start()
    wait_until(lambda: server.health() == "SERVING")
    assert outcomes(server.prepare(thread_id, CLAUDE.target, request)) == [("restored", None)]


def test_a_damaged_record_is_data_loss(server, thread_id):
    with server.replica() as writer:
        writer.step(thread_id, CLAUDE, ["Hi."], CALLING)
    sql(server.database_url, "UPDATE replaystate.records SET blob = blob || 'x'::bytea")
    refused = refusal(server.prepare, thread_id, CLAUDE.target, CLAUDE.request(*LOOP))
    assert refused == ("DATA_LOSS", "CORRUPT_STATE", {})
    assert server.metric("replaystate_errors_total", code="data_loss", method="prepare") == 1
    assert server.inspect(thread_id).damaged_records == 1


def test_the_log_is_json_and_holds_no_content(server, thread_id):
    server.step(thread_id, CLAUDE, ["Hi."], CALLING)
    refusal(server.capture, thread_id, CLAUDE.target, encode(CLAUDE.response(CALLING))[:-1])
    events = [json.loads(line) for line in server.log().splitlines()]
    assert {"event": "call", "reason": "MALFORMED_JSON"}.items() <= events[-1].items()
    for secret in (thread_id, server.token, CALLING.blob, CALLING.thought):
        assert secret not in server.log()


def test_the_default_log_starts_clean_and_holds_no_calls(service):
    service.call("CheckToken")
    start_up = [json.loads(line)["event"] for line in service.log().splitlines()[:2]]
    assert start_up == ["default_tenant_created", "serving"]
    assert '"event": "call"' not in service.log()


async def test_sigterm_drains(database_url, thread_id):
    with Service("--drain-delay", 1, database_url=database_url) as server:
        response = encode(CLAUDE.response(CALLING))
        async with records_locked(database_url):
            message = {"thread_id": thread_id, "target": CLAUDE.target, "response": response}
            capture = server.start_call("Capture", **message)
            wait_until(lambda: waiting_statements(database_url))
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.health() == "NOT_SERVING")
            assert server.call("CheckToken").tenant == "default"
            wait_until(lambda: not answers(server))
            assert server.health("liveness") == "SERVING"
        assert capture.result().reasoning == CALLING.thought
        assert server.process.wait(30) == 0
    assert len(sql(database_url, "SELECT FROM replaystate.records")) == 1


def test_a_drain_under_load_cancels_no_call_and_ends_watches(database_url):
    def call_until_refused(number):
        with pytest.raises(grpc.RpcError) as raised:
            while True:
                server.prepare(f"thread-{number}", CLAUDE.target, CLAUDE.request("Hi."))
        return raised.value.code()

    with Service("--drain-timeout", 600, database_url=database_url) as server:
        watch = HealthStub(server.channel).Watch(HealthCheckRequest())
        with ThreadPoolExecutor(16) as pool:
            codes = pool.map(call_until_refused, range(16))
            wait_until(lambda: server.metric("replaystate_call_duration_seconds_count") > 100)
            assert server.stop() == 0
        assert set(codes) == {grpc.StatusCode.UNAVAILABLE}
        with pytest.raises(grpc.RpcError, match="the replica is stopping"):
            list(watch)


def answers(server):
    try:
        return server.call("CheckToken")
    except grpc.RpcError:
        return None
