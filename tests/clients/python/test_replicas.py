import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest.mock import Mock

import pytest

from replaystate_client import Client, DeadlineError, _replicas
from tests.clients.driver import suspended
from tests.support.conversations import CLAUDE, answer
from tests.support.service import encode, wait_until

QUESTION = encode(CLAUDE.request("Hello."))


@pytest.fixture
def client(pair):
    with Client([each.address for each in pair], token=pair[0].token, timeout=30) as connected:
        yield connected


def prepares(pair):
    name = "replaystate_call_duration_seconds_count"
    return [replica.metric(name, method="prepare") for replica in pair]


def home_of(thread_id, client, pair):
    before = prepares(pair)
    for _ in range(3):
        client.prepare(thread_id, CLAUDE.target, QUESTION)
    served = [now - then for now, then in zip(prepares(pair), before, strict=True)]
    assert sorted(served) == [0, 3]
    return pair[served.index(3)]


def test_threads_spread_and_each_stays_with_its_replica(client, pair):
    homes = set()
    for number in range(40):
        homes.add(home_of(f"thread {number}", client, pair))
        if len(homes) == 2:
            break
    assert len(homes) == 2


def test_a_rolling_restart_fails_no_call(client, pair, thread_id):
    restarted = Event()

    def converse(name):
        history = ["Hello."]
        while not restarted.wait(0.05):
            prepared = client.prepare(name, CLAUDE.target, encode(CLAUDE.request(*history)))
            assert prepared.request.count(b'"signature"') == len(history) // 2
            given = answer(len(history))
            body = encode(CLAUDE.response(given))
            client.capture(name, CLAUDE.target, body, receipt=prepared.receipt)
            history += [given.bare, "Go on."]
        return len(history) // 2

    with ThreadPoolExecutor() as pool:
        steps = pool.map(converse, [f"{thread_id}-{number}" for number in range(6)])
        try:
            for replica in pair:
                replica.restart()
        finally:
            restarted.set()
        assert min(steps) > 2


def test_a_thread_leaves_a_replica_that_hangs(client, pair, thread_id):
    home = home_of(thread_id, client, pair)
    [other] = set(pair) - {home}
    with suspended(home):
        assert client.prepare(thread_id, CLAUDE.target, QUESTION, timeout=2).request == QUESTION
        with suspended(other), pytest.raises(DeadlineError):
            client.prepare(thread_id, CLAUDE.target, QUESTION, timeout=0.2)


def test_a_name_with_several_addresses_is_followed(service, monkeypatch):
    port = service.address.rpartition(":")[2]
    records = ["127.0.0.2", "127.0.0.3"]
    monkeypatch.setattr(_replicas, "RESOLVE_EVERY", 0)
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (host, port)) for host in records]
    )
    with Client(f"http://replicas.test:{port}", token=service.token) as client:

        def hosts():
            return {each.name.partition(":")[0] for each in client._replicas.ranked("")}

        assert hosts() == {"127.0.0.2", "127.0.0.3"}
        records[:] = ["127.0.0.1", "127.0.0.3"]
        wait_until(lambda: hosts() == {"127.0.0.1", "127.0.0.3"})
        monkeypatch.setattr(_replicas, "RESOLVE_EVERY", 60)
        next(each for each in client._replicas.ranked("") if "0.3:" in each.name).shun()
        assert client.check_token().tenant == "default"


@pytest.mark.parametrize("failure", [socket.gaierror(), []], ids=["error", "empty"])
def test_a_failed_look_up_keeps_the_replicas(monkeypatch, failure):
    records = [(0, 0, 0, "", (host, 1)) for host in ("127.0.0.2", "127.0.0.3")]
    monkeypatch.setattr(socket, "getaddrinfo", Mock(side_effect=[records, failure]))
    with Client("http://replicas.test:1", token="any") as client:
        before = client._replicas.ranked("")
        client._replicas._resolve()
        assert client._replicas.ranked("") == before
