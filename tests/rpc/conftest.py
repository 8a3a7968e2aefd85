import uuid
from dataclasses import dataclass

import pytest

from tests.support.admin_cli import AdminCli


@dataclass(frozen=True)
class Tenant:
    name: str
    token: str


@pytest.fixture
def admin(service):
    return AdminCli(data_dir=service.data_dir)


@pytest.fixture
def new_tenant(admin):
    """Makes a tenant on the shared service, so that a test has metrics of its own."""

    def create(*options):
        name = f"tenant-{uuid.uuid4().hex[:12]}"
        return Tenant(name, admin("tenant", "create", name, *options))

    return create
