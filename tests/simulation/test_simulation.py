"""A short run of the simulation, and proof that it notices when a gate is off."""

import sys
from pathlib import Path

import pytest

from replaystate.standins import Fate
from replaystate.v1 import replaystate_pb2 as pb
from tests.simulation import run
from tests.simulation.clients import ServedClient
from tests.simulation.providers import Providers
from tests.support.service import Service

SEEDS = range(40)
REASONS = [name.removeprefix("REASON_").lower() for name in pb.Reason.keys()[1:]]
# For each gate: the seed to try first, the rule that breaks without it, and part of the evidence.
FOULS = {
    "orphaned": (6, "rejected", "without its required following item"),
    "unknown_state": (39, "rejected", ""),
    "ambiguous": (2, "wrong turn", ""),
    "carrier_changed": (15, "foreign or changed", ""),
    "issuer_mismatch": (4, "rejected", "could not be verified"),
    "scope_mismatch": (2, "wrong model", ""),
    "unsupported": (16, "rejected", "cannot contain reasoning content"),
    "quarantined": (21, "not cured", ""),
    "prefix_changed": (15, "rejected", "bound to a different conversation"),
    "no_blob": (19, "rejected", "Items are not persisted"),
}


def test_no_thread_wedges_and_reasoning_is_kept():
    result = run.play_served(SEEDS)
    assert result.fouls == []
    assert result.counts["answered"] == len(SEEDS) * run.STEPS
    assert result.keeps_enough
    assert result.counts["rejections"] > 0, "no mishap needed a cure"
    assert set(result.part("reason")) == set(REASONS)


def test_naive_clients_wedge_or_lose_reasoning():
    keeper, dropper = (run.play_naive(SEEDS[:10], habit).counts for habit in ("keeps", "drops"))
    assert keeper["wedged"] > 0
    assert dropper["wedged"] > 0
    assert dropper[Fate.ACCEPTED] == 0 < dropper[Fate.WITHHELD]


@pytest.mark.parametrize("reason", REASONS)
def test_the_simulation_fails_without_a_gate(reason, database_url, monkeypatch):
    launcher = [sys.executable, "-P", str(Path(__file__).with_name("without_gate.py")), reason]
    monkeypatch.setattr("tests.support.service.COMMAND", launcher)
    first, rule, evidence = FOULS[reason]
    with Providers() as providers, Service(database_url=database_url) as service:
        for seed in (first, *SEEDS):
            client = ServedClient(seed, providers, service)
            run.play([client])
            if any(f.rule == rule and evidence in f.detail for f in client.referee.fouls):
                return
    pytest.fail(f"no conversation broke the rule {rule!r}")
