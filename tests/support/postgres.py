"""A real Postgres for tests: in a container where a Docker engine answers, else a local process.

Import the fixtures in a conftest.py. `database_url` names a new, empty database on the session's
`postgres`. A test may call `postgres.kill()` if it calls `postgres.start()` before it ends.
"""

import asyncio
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import docker
import psutil
import pytest
from testcontainers.community.postgres import PostgresContainer

from replaystate_storage.embedded import binaries
from replaystate_storage.embedded.account import Account
from replaystate_storage.embedded.cluster import Cluster

PASSWORD = "password-of-the-test-database"


def sql(url, query, *arguments):
    """Run one statement and return its rows. Works inside and outside an event loop."""

    async def run():
        connection = await asyncpg.connect(url, statement_cache_size=0)
        try:
            return await connection.fetch(query, *arguments)
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """A server on `host` and `port`, which stay the same across restarts."""

    host = "127.0.0.1"

    def __init__(self):
        self.port = free_port()

    def url(self, database="postgres", role="postgres"):
        return f"postgresql://{role}:{PASSWORD}@{self.host}:{self.port}/{database}"

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def create_role(self, url):
        """Make a role with no rights. Return its name, and `url` as that role."""
        name = f"role_{uuid.uuid4().hex}"
        sql(self.url(), f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        return name, self.url(database_name(url), name)

    def dump(self, url):
        """Return the output of pg_dump, as SQL text."""
        return self._client("pg_dump", database_name(url))

    def restore(self, url, dump):
        """Load a `dump` into an empty database."""
        self._client("psql", "--set=ON_ERROR_STOP=1", database_name(url), input=dump)

    def restart(self):
        self.kill()
        self.start()

    def _client(self, program, *arguments, input=None):
        command = [*self._client_command(program), "--username=postgres", *arguments]
        return subprocess.run(
            command, input=input, stdout=subprocess.PIPE, text=True, check=True
        ).stdout


class LocalPostgres(Postgres):
    def __init__(self):
        super().__init__()
        self._scratch = Path(tempfile.mkdtemp(prefix="replaystate-postgres-", dir="/tmp"))
        self._cluster = Cluster(self._scratch / "cluster")
        self._account = Account.for_cluster(self._cluster.path)
        self._programs = binaries.find(self._account).reachable_by(self._account, self._scratch)
        self._account.take_over(self._scratch)
        self._cluster.create(self._programs, self._account)
        (self._cluster.path / "pg_hba.conf").write_text(
            "local all all trust\nhost all all 127.0.0.1/32 password\n"
        )
        self._spawn()
        while not ((server := self._cluster.server()) and server.is_ready):
            assert self._process.poll() is None, (self._scratch / "log").read_text()
            time.sleep(0.02)
        self._client("psql", "--command", f"ALTER ROLE postgres PASSWORD '{PASSWORD}'")

    def start(self):
        """Start after `kill`, and wait until recovery is done."""
        self._cluster.stop()
        self._spawn()
        _wait_until_ready(self.url())

    def kill(self):
        """SIGKILL every process of the server, so that nothing in its memory is saved."""
        postmaster = psutil.Process(self._process.pid)
        postmaster.suspend()
        children = postmaster.children()
        for process in [*children, postmaster]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

    def close(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._scratch)

    def _spawn(self):
        command = [self._programs / "postgres", "-D", self._cluster.path, "-k", self._scratch]
        with (self._scratch / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*command, "-h", self.host, "-p", str(self.port)],
                stdout=log,
                stderr=log,
                **self._account.process_options,
            )

    def _client_command(self, program):
        return [self._programs / program, f"--host={self._scratch}", f"--port={self.port}"]


class ContainerPostgres(Postgres):
    def __init__(self):
        super().__init__()
        self._container = PostgresContainer(
            "postgres:17", username="postgres", password=PASSWORD, dbname="postgres"
        ).with_bind_ports(5432, self.port)
        self._container.start()
        self.host = self._container.get_container_host_ip()
        _wait_until_ready(self.url())

    def start(self):
        self._container.get_wrapped_container().start()
        _wait_until_ready(self.url())

    def kill(self):
        self._container.get_wrapped_container().kill()
        self._container.get_wrapped_container().wait()

    def close(self):
        self._container.stop()

    def _client_command(self, program):
        return ["docker", "exec", "-i", self._container.get_wrapped_container().id, program]


def with_port(url, port):
    """`url` through something that listens on a loopback `port`."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.username}:{parts.password}@127.0.0.1:{port}").geturl()


def database_name(url):
    return urlsplit(url).path.removeprefix("/")


@contextmanager
def running_postgres():
    """A server of one's own, for use outside pytest too."""
    server = ContainerPostgres() if _docker_answers() else LocalPostgres()
    try:
        yield server
    finally:
        server.close()


@contextmanager
def pgbouncer(url, pool_size=2):
    """Yield `url` through a PgBouncer in transaction mode. For tests marked `toolchain`."""
    target, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        directory = Path(name)
        (directory / "users").write_text(f'"{target.username}" "{target.password}"\n')
        (directory / "config").write_text(
            f"[databases]\n* = host={target.hostname} port={target.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = {directory}/users\nserver_login_retry = 1\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        account = Account.for_cluster(directory)
        account.take_over(directory)
        command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "-q", directory / "config"]
        with subprocess.Popen(command, **account.process_options) as process:
            try:
                pooled = with_port(url, port)
                _wait_until_ready(pooled)
                yield pooled
            finally:
                process.kill()


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    url = postgres.create_database()
    yield url
    sql(postgres.url(), f"DROP DATABASE {database_name(url)} WITH (FORCE)")


def _wait_until_ready(url):
    give_up_at = time.monotonic() + 60
    while True:
        try:
            return sql(url, "SELECT")
        except (OSError, asyncpg.PostgresError):
            if time.monotonic() > give_up_at:
                raise
            time.sleep(0.05)


def _docker_answers():
    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False
