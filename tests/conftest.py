import os
import uuid
from unittest import mock

import grpc
import pytest

from tests.support.postgres import database_url, postgres
from tests.support.service import Service

__all__ = ["database_url", "postgres"]


def pytest_sessionstart():
    """Under root, tests fork to start Postgres as another user, and gRPC's fork handlers can abort
    the child. gRPC reads this setting as it starts, so other processes need not inherit it."""
    with mock.patch.dict(os.environ, GRPC_ENABLE_FORK_SUPPORT="0"):
        grpc.insecure_channel("localhost").close()


@pytest.fixture(scope="session")
def service():
    """One server with default settings, shared by every test. Do not stop it."""
    with Service() as running:
        yield running


@pytest.fixture
def thread_id():
    return f"thread-{uuid.uuid4()}"
