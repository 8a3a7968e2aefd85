import uuid

import pytest

from tests.support.postgres import database_url, postgres
from tests.support.service import Service

__all__ = ["database_url", "postgres"]


@pytest.fixture(scope="session")
def service():
    """One server with default settings, shared by every test. Do not stop it."""
    with Service() as running:
        yield running


@pytest.fixture
def thread_id():
    return f"thread-{uuid.uuid4()}"
