import os
import uuid

import pytest

from tests.safety.support import IS_SOAK, admin, two_replicas


@pytest.fixture(scope="session")
def pair(postgres):
    """Two replicas that tests share. Do not stop them."""
    with two_replicas(postgres.create_database()) as replicas:
        yield replicas


@pytest.fixture
def new_tenant(pair):
    """Makes a tenant on `pair`, and returns its name and token."""

    def create(*options):
        name = f"tenant-{uuid.uuid4().hex[:12]}"
        return name, admin(pair[0])("tenant", "create", name, *options)

    return create


@pytest.fixture
def report(request, capsys):
    """Prints measured figures under `make soak`."""

    def show(**figures):
        if IS_SOAK:
            figures["load_average"] = round(os.getloadavg()[0], 1)
            with capsys.disabled():
                print(f"\n{request.node.name}:", *(f"{k}={v}" for k, v in figures.items()))

    return show
