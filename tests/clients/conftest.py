import threading
from contextlib import ExitStack

import pytest

from tests.clients.driver import COMMANDS, Driver, environment
from tests.clients.interposer import Interposer
from tests.clients.scripted import ScriptedProvider
from tests.support.service import Service


@pytest.fixture
def launch(language, service):
    """Starts drivers for the given replicas, by default the shared service."""
    with ExitStack() as stack:
        yield lambda *replicas, **env: stack.enter_context(
            Driver(COMMANDS[language], environment(*replicas or [service], **env))
        )


@pytest.fixture
def interposer(service):
    with Interposer(service) as running:
        yield running


@pytest.fixture(scope="session")
def scripted():
    with ScriptedProvider() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def _replicas(postgres):
    with Service(database_url=postgres.create_database()) as first:
        second = first.replica()
        # One port on two hosts, as behind a DNS name.
        second.address = first.address.replace("127.0.0.1", "127.0.0.2")
        with second:
            yield first, second


@pytest.fixture
def replicas(_replicas):
    """Two replicas that a test may stop."""
    for replica in _replicas:
        if replica.process.poll() is not None:
            replica.start()
    return _replicas
