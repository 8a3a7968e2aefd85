"""Sizes, pairs of replicas, and ways to look at failed calls, stored rows and memory."""

import os
import threading
from contextlib import contextmanager

import grpc
import psutil
import pytest

from replaystate.rpc.uploads import PLACES, SLOW_PLACES
from replaystate_storage import StoreSettings
from tests.support.admin_cli import AdminCli
from tests.support.postgres import sql
from tests.support.service import Service, error_info, wait_until

IS_SOAK = bool(os.environ.get("SOAK"))
MIB = 1 << 20
START_MIB = 80
MISCOUNTED = """
    SELECT name FROM replaystate.tenants_with_usage WHERE stored_bytes <> (
        SELECT coalesce(sum(octet_length(blob)), 0) FROM replaystate.records WHERE tenant_id = id
    )"""


def sized(*, quick, soak):
    return soak if IS_SOAK else quick


def allowed_for_cache(cache_mib):
    return 1.25 * cache_mib + 24


def allowed_for_loads(thread_mib):
    """Two of a tenant's threads load at a time, and each connection holds a page a few times."""
    return 2 * thread_mib + 6 * StoreSettings.pool_size


def allowed_for_tenant(in_flight_mib, calls, request_mib):
    """An admitted request is held with its reply, one that is being received is held once, one
    that is being prepared is parsed, and one that waits has sent a window of 1 MiB."""
    return 2 * in_flight_mib + (PLACES + SLOW_PLACES + 15) * request_mib + calls


@contextmanager
def two_replicas(database_url, *args, env=None):
    with Service(*args, database_url=database_url, env=env) as one, one.replica() as two:
        yield one, two


def admin(service):
    """The administrative commands, without the cost of starting a process."""
    return AdminCli(service.database_url, service.data_dir)


def check_after_faults(load, replicas, database_url):
    """Assert that what `load` stored is whole and counted exactly. Return how many records."""
    for replica in replicas:
        wait_until(lambda replica=replica: replica.health() == "SERVING")
        load.check_all(replica)
        assert "internal_error" not in replica.log()
    verified = admin(replicas[0]).json("keys", "verify", "--records")
    assert verified["problems"] == []
    counted = "SELECT sum(stored_bytes) FROM replaystate.usage"
    stored = "SELECT sum(octet_length(blob)) FROM replaystate.records"
    assert sql(database_url, counted)[0][0] == sql(database_url, stored)[0][0]
    assert sql(database_url, MISCOUNTED) == []
    return verified["records"]


@contextmanager
def refused(code, reason):
    with pytest.raises(grpc.RpcError) as failure:
        yield
    assert (failure.value.code().name, error_info(failure.value).reason) == (code, reason)


def newest_thread(service, tenant):
    """The key of the thread that a tenant last wrote to. Its id cannot be seen in the database."""
    query = """
        SELECT tenant_id, thread FROM replaystate.records JOIN replaystate.tenants ON id = tenant_id
        WHERE name = $1 ORDER BY stored_at DESC LIMIT 1"""
    return tuple(sql(service.database_url, query, tenant)[0])


class PeakMemory:
    """How far a replica's resident memory rose during a `with` block, sampled every 10 ms."""

    def __init__(self, service):
        self._process = psutil.Process(service.process.pid)
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)
        self._start = self._process.memory_info().rss
        self.start_mib = self._start // MIB
        self.grown_mib = 0

    def __enter__(self):
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._sampler.join()

    def _sample(self):
        while not self._done.wait(0.01):
            grown = self._process.memory_info().rss - self._start
            self.grown_mib = max(self.grown_mib, grown // MIB)
