from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from replaystate_storage import StoreSettings, authentication, migrate, open_admin
from tests.storage.support import open_replica


@pytest.fixture
def settings(database_url, tmp_path):
    return StoreSettings(database_url=database_url, data_dir=tmp_path / "data")


@pytest.fixture
async def admin(settings):
    async with open_admin(settings, create=True) as opened:
        yield opened


@pytest.fixture
async def start(settings, admin, postgres):
    """Start a replica, with a cold cache, under a role that has only the service's rights."""
    role, url = postgres.create_role(settings.database_url)
    await migrate(settings, service_role=role)
    async with AsyncExitStack() as stack:

        async def start(changes=None, **options):
            own = replace(settings, **{"database_url": url} | (changes or {}))
            return await stack.enter_async_context(open_replica(own, **options))

        start.url = url
        yield start


@pytest.fixture
async def one(start):
    return await start()


@pytest.fixture
async def two(start):
    return await start()


@pytest.fixture
def no_trust(monkeypatch):
    """Replicas look a token up on every call."""
    monkeypatch.setattr(authentication, "TRUST_SECONDS", 0)
