import json
import math
import re
import time
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest
import yaml

from deploy.dashboard.panels import DASHBOARD as SOURCE
from deploy.dashboard.panels import REASONS
from replaystate.v1 import replaystate_pb2 as pb
from tests.deploy.tools import ALERTS, DASHBOARD, DEPLOY, background
from tests.deploy.traffic import THREADS, send_round
from tests.support.service import Service, free_addresses, wait_until

SHIPPED = json.loads(DASHBOARD.read_text())
PANELS = {panel["title"]: panel for panel in SHIPPED["panels"] if panel["type"] != "row"}
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
ALL = {each["name"]: each.get("allValue") for each in SHIPPED["templating"]["list"]}


class Prometheus:
    """Answers queries as Grafana would send them, for the time range `start` to `end`."""

    def __init__(self, address):
        self._address = address
        self.start = self.end = None

    def get(self, path, **parameters):
        with closing(HTTPConnection(self._address, timeout=30)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
            response = connection.getresponse()
            body = response.read()
        assert response.status == 200, body
        return json.loads(body)["data"]

    def is_ready(self):
        try:
            return bool(self.get("query", query="up")["result"])
        except (OSError, AssertionError):
            return False

    def settle(self):
        """Return a time by which both replicas have been scraped a few times since now."""
        fresh = f"count(timestamp(up) > {time.time() + 1} and up == 1) == 2"
        wait_until(lambda: self.get("query", query=fresh)["result"])
        return time.time()

    def expand(self, query, **chosen):
        window = f"{round((self.end - self.start) * 1000)}ms"
        values = ALL | {"__range": window, "__rate_interval": "2s"} | chosen
        return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)

    def draw(self, target, **chosen):
        """Return each series' values by its label values, which are in their names' order."""
        query = self.expand(target["expr"], **chosen)
        if target.get("instant"):
            found = self.get("query", query=query, time=self.end)
        else:
            found = self.get("query_range", query=query, start=self.start, end=self.end, step=0.5)
        return {
            tuple(each["metric"].values()): [
                float(value) for _, value in each.get("values") or [each["value"]]
            ]
            for each in found["result"]
        }

    def read(self, title, **chosen):
        (target,) = PANELS[title]["targets"]
        return {labels: values[-1] for labels, values in self.draw(target, **chosen).items()}


@pytest.fixture(scope="module")
def prometheus(postgres, tmp_path_factory):
    """With compose's configuration, after two replicas served two rounds of traffic."""
    directory = tmp_path_factory.mktemp("prometheus")
    with Service(database_url=postgres.create_database()) as first:
        tokens = {name: first.create_tenant(name) for name in THREADS}
        first.cli("tenant", "update", "watching", "--mode", "observe")
        config = yaml.safe_load((DEPLOY / "compose/prometheus.yaml").read_text())
        (address,) = free_addresses(1)
        command = ["prometheus", f"--web.listen-address={address}"]
        command += [f"--web.external-url=http://{address}", f"--storage.tsdb.path={directory}/data"]
        with first.replica() as second:
            replicas = [first, second]
            targets = [replica.metrics_address for replica in replicas]
            config["global"]["scrape_interval"] = "200ms"
            config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
            (directory / "config").write_text(json.dumps(config))
            (directory / "alerts.yaml").symlink_to(ALERTS)
            with background(*command, f"--config.file={directory}/config", log=directory / "log"):
                server = Prometheus(address)
                wait_until(server.is_ready)
                # Rates miss a series' first value, so the time range starts after one round.
                send_round(replicas, tokens)
                server.start = server.settle()
                server.settle()
                send_round(replicas, tokens)
                server.end = server.settle()
                yield server


def test_the_shipped_json_is_generated_from_its_source():
    assert SHIPPED == SOURCE, "run `make generate`"


def test_every_reason_is_explained():
    assert {f"REASON_{name.upper()}" for name in REASONS} == set(pb.Reason.keys()[1:])


def test_the_fallback_rate_and_its_reasons_come_first():
    assert list(PANELS)[:3] == ["Fallback rate", "Who loses reasoning", "Why"]


@pytest.mark.toolchain
@pytest.mark.parametrize("title", PANELS)
def test_every_query_of_a_panel_returns_data(prometheus, title):
    for target in PANELS[title]["targets"]:
        drawn = prometheus.draw(target)
        assert drawn, target["expr"]
        assert all(math.isfinite(value) for values in drawn.values() for value in values)


@pytest.mark.toolchain
def test_the_fallback_rate_is_the_one_that_the_traffic_was_built_to_have(prometheus):
    assert prometheus.read("Fallback rate") == pytest.approx({(): 3 / 20})
    assert prometheus.read("Fallback rate", tenant="switching") == pytest.approx({(): 3 / 10})
    assert prometheus.read("Who loses reasoning") == pytest.approx(
        {("steady",): 0, ("switching",): 3 / 10}
    )


@pytest.mark.toolchain
def test_reasons_count_each_loss_once_on_both_replicas(prometheus):
    """Prometheus extrapolates counts to the range's edges. Ratios are free of that."""
    built = {("issuer_mismatch", "switching"): 4, ("scope_mismatch", "switching"): 2}
    assert prometheus.read("Why") == pytest.approx(built, rel=0.3)


@pytest.mark.toolchain
def test_observe_mode_stands_apart(prometheus):
    assert prometheus.read("Lost today") == pytest.approx({("watching",): 1 / 3})
    assert prometheus.read("Who would fall back") == pytest.approx({("watching",): 2 / 3})
    assert list(prometheus.read("Why they would")) == [("issuer_mismatch", "watching")]


@pytest.mark.toolchain
def test_a_graph_leaves_out_reasons_that_never_occurred(prometheus):
    assert set(prometheus.read("Fallbacks by reason")) == {
        ("issuer_mismatch",),
        ("scope_mismatch",),
    }


@pytest.mark.toolchain
def test_the_variables_offer_the_job_and_the_tenants(prometheus):
    offered = {}
    for variable in SHIPPED["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": prometheus.expand(series)}
        offered[variable["name"]] = set(prometheus.get(f"label/{label}/values", **match))
    assert offered == {"namespace": set(), "job": {"replaystate"}, "tenant": {"default", *THREADS}}


@pytest.mark.toolchain
def test_every_alert_reads_series_and_labels_that_the_service_exports(prometheus):
    (group,) = prometheus.get("rules")["groups"]
    assert len(group["rules"]) == len(RULES)
    for rule in RULES:
        # The traffic passes no limit.
        expression = rule["expr"].replace("resource_exhausted", "invalid_argument")
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", expression)))
        for selector in re.findall(r"\w+\{.*?\}", expression):
            found = prometheus.get("series", **{"match[]": selector})
            assert found, selector
            assert set(grouped) - {"namespace"} <= set(found[0])
