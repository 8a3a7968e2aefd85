import os

import pytest

from replaystate.standins import StandIn
from replaystate_client import Client
from tests.support.service import Service


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("REPLAYSTATE_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def client(service):
    with Client(service.address, token=service.token) as connected:
        yield connected


@pytest.fixture(scope="package")
def running_pair(postgres):
    with Service(database_url=postgres.create_database()) as first, first.replica() as second:
        yield first, second


@pytest.fixture
def pair(running_pair):
    """Two replicas that a test may stop."""
    for replica in running_pair:
        if replica.process.poll() is not None:
            replica.start()
    return running_pair


@pytest.fixture
def provider():
    with StandIn() as running:
        yield running


@pytest.fixture
def other_provider():
    with StandIn() as running:
        yield running
