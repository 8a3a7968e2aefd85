import json
import re
from typing import NamedTuple

import pytest
import yaml

from tests.deploy.tools import ALERTS, ROOT, run

RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}


class Case(NamedTuple):
    """Series have a sample each minute, in promtool's notation, and are judged after an hour."""

    series: dict[str, str]
    summary: str | None = None
    labels: str = ""


def metric(name, labels=""):
    name = name if name == "up" else f"replaystate_{name}"
    return f"{name}{{{', '.join(f'{k}={json.dumps(v)}' for k, v in parse(labels).items())}}}"


def parse(labels):
    return {"job": "replaystate"} | dict(pair.split("=") for pair in labels.split())


def rising(per_minute):
    return f"0+{per_minute}x60"


def steady(value):
    return f"{value}+0x60"


def burst(size, minute):
    return f"0+0x{minute - 1} {size}+0x{60 - minute}"


def new_turns(mode="enforce", **actions):
    return {
        metric("new_turns_total", f"tenant=acme mode={mode} action={action}"): values
        for action, values in actions.items()
    }


def errors(code, values, reason="none"):
    return {metric("errors_total", f"tenant=acme code={code} reason={reason}"): values}


def latency(slow):
    """Of a thousand Prepares a minute, `slow` take between 1 and 2 s."""
    counts = {"0.1": 1000 - slow, "1": 1000 - slow, "2": 1000, "+Inf": 1000}
    return {
        metric("call_duration_seconds_bucket", f"method=prepare le={bound}"): rising(count)
        for bound, count in counts.items()
    }


def replicas(name, *values):
    return {metric(name, f"instance=pod{n}"): each for n, each in enumerate(values, 1)}


def pool(busy):
    connections = {metric("pool_connections", "instance=pod1 state=busy"): steady(busy)}
    return connections | replicas("pool_max_connections", steady(10))


IGNORED = metric("ignored_reasoning_total", "tenant=acme provider=anthropic")
GAVE_UP = metric(
    "recoveries_total", "tenant=acme provider=openai rejection=pairing verdict=give_up"
)
TIMEOUTS = metric("client_bypasses_total", "tenant=acme cause=timeout")
LOST = metric("client_lost_captures_total", "tenant=acme")
CALLS = {metric("call_duration_seconds_count"): rising(1000)}
EXPIRY = "tls_expiry_timestamp_seconds"
HOUR, DAY = 3600, 86400

# A case with a summary fires. The others come close, and stay quiet.
CASES = {
    "ReplayStateFallbackRateHigh": [
        Case(
            new_turns(
                restored=rising(17), demoted=rising(1), dropped=rising(1), stripped=rising(1)
            ),
            "15% of tenant acme's turns lose their reasoning.",
            "tenant=acme",
        ),
        Case(new_turns(restored=rising(19), dropped=rising(1))),
        Case(new_turns(restored=rising(10), kept=rising(10))),
        Case(new_turns("observe", restored=rising(10), dropped=rising(10))),
        Case(new_turns(restored=steady(0), dropped=rising(1))),  # Too few turns to judge.
        Case(
            new_turns(restored=rising(10), dropped=burst(500, 46))
        ),  # One switch of a long thread.
    ],
    "ReplayStateReasoningIgnored": [
        Case(
            {IGNORED: rising(1)},
            "anthropic ignores reasoning that tenant acme replays.",
            "tenant=acme provider=anthropic",
        ),
        Case({IGNORED: burst(50, 46)}),
    ],
    "ReplayStateRecoveryFailing": [
        Case(
            {GAVE_UP: rising(1)},
            "openai rejects tenant acme's requests (pairing), and no cure helps.",
            "tenant=acme provider=openai rejection=pairing",
        ),
        Case({GAVE_UP: burst(1, 50), GAVE_UP.replace("give_up", "retry"): rising(9)}),
    ],
    "ReplayStateClientsBypassing": [
        Case(
            {TIMEOUTS: rising(1)}, "Tenant acme's clients send requests unprepared.", "tenant=acme"
        ),
        Case({TIMEOUTS: burst(3, 50), TIMEOUTS.replace("timeout", "no_thread"): rising(9)}),
    ],
    "ReplayStateCapturesLost": [
        Case({LOST: burst(1, 59)}, "Tenant acme's clients gave up Captures.", "tenant=acme"),
        Case({LOST: burst(1, 30)}),
    ],
    "ReplayStateCorruptState": [
        Case(
            errors("data_loss", burst(1, 59)),
            "Stored state of tenant acme fails to open.",
            "tenant=acme",
        ),
        Case(errors("data_loss", steady(0)) | errors("invalid_argument", rising(9))),
    ],
    "ReplayStateTenantLimited": [
        Case(
            errors("resource_exhausted", rising(1), "too_busy"),
            "Tenant acme's calls are refused (too_busy).",
            "tenant=acme reason=too_busy",
        ),
        Case(errors("resource_exhausted", burst(100, 57), "too_busy")),
    ],
    "ReplayStateErrorRateHigh": [
        Case(
            CALLS | errors("internal", rising(10)) | errors("unavailable", rising(10)),
            "2% of calls fail through no fault of the caller.",
        ),
        Case(CALLS | errors("internal", rising(5)) | errors("unauthenticated", rising(500))),
    ],
    "ReplayStateLatencyHigh": [
        Case(latency(20), "One prepare call in a hundred takes over 1.5s.", "method=prepare"),
        Case(latency(5)),
    ],
    "ReplayStateDown": [
        Case(replicas("up", steady(0), steady(0)), "Prometheus reaches no replica."),
        Case({}, "Prometheus reaches no replica."),
        Case(replicas("up", steady(0), steady(1))),
    ],
    "ReplayStateReplicaDown": [
        Case(
            replicas("up", steady(0), steady(1), steady(1)),
            "Prometheus does not reach the replica at pod1.",
            "instance=pod1",
        ),
        Case(replicas("up", "1+0x55 0+0x4", steady(1))),  # A restart.
        Case(replicas("up", steady(0), steady(0))),  # That is ReplayStateDown.
    ],
    "ReplayStateDatabaseDown": [
        Case(
            replicas("database_up", steady(0), steady(1)),
            "One or more replicas cannot reach Postgres.",
        ),
        Case(replicas("database_up", "1+0x59 0", steady(1))),
    ],
    "ReplayStatePoolSaturated": [
        Case(pool(9), "The replica at pod1 keeps 90% of its connections busy.", "instance=pod1"),
        Case(pool(7)),
    ],
    "ReplayStatePurgeLagging": [
        Case(
            replicas("purge_lag_seconds", steady(2 * HOUR)),
            "An expired thread has waited 2h 0m 0s to be erased.",
        ),
        Case(replicas("purge_lag_seconds", steady(600))),
    ],
    "ReplayStateCertificateExpiring": [
        Case(
            replicas(EXPIRY, steady(HOUR + 3 * DAY), steady(90 * DAY)),
            "The served certificate expires in 3d 0h 0m 0s.",
        ),
        Case(replicas(EXPIRY, steady(30 * DAY))),
        Case(replicas(EXPIRY, steady(0))),  # No TLS.
    ],
}


def promtool_test(alert, case):
    rule = RULES[alert]
    firing = {
        "exp_labels": parse(case.labels) | rule["labels"],
        "exp_annotations": rule["annotations"] | {"summary": case.summary},
    }
    expected = [firing] if case.summary else []
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": text} for name, text in case.series.items()],
        "alert_rule_test": [{"alertname": alert, "eval_time": "1h", "exp_alerts": expected}],
    }


@pytest.mark.toolchain
@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_and_stays_quiet(alert, tmp_path):
    assert {bool(case.summary) for case in CASES[alert]} == {True, False}
    tests = [promtool_test(alert, case) for case in CASES[alert]]
    (tmp_path / "tests").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": tests}))
    run("promtool", "test", "rules", tmp_path / "tests")


def test_each_alert_links_to_its_own_runbook_entry():
    entries = re.findall(r"^## (ReplayState\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)
    assert {alert: rule["annotations"]["runbook_url"] for alert, rule in RULES.items()} == {
        entry: f"docs/runbook.md#{entry.lower()}" for entry in entries
    }
