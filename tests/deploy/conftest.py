import pytest

from tests.deploy.cluster import running_cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.define_monitoring_kind("ServiceMonitor")
        running.define_monitoring_kind("PrometheusRule")
        yield running
