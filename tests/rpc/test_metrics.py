from types import SimpleNamespace

from prometheus_client import REGISTRY

from replaystate.rpc import metrics
from replaystate.rpc.limits import InFlight
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage import Limits
from tests.rpc.samples import CALLING, LOOP, WRONG_ISSUER
from tests.support.conversations import CLAUDE, DEEPSEEK, KIMI, OPENAI, answer
from tests.support.service import refusal, wait_until


def test_an_old_switch_is_new_only_once(service, thread_id, new_tenant):
    tenant, history = new_tenant(), ["Hi."]
    for number, provider in enumerate([KIMI, DEEPSEEK, DEEPSEEK, DEEPSEEK]):
        service.step(thread_id, provider, history, answer(number), token=tenant.token)
        history += [answer(number).bare, "More."]

    def count(name, **labels):
        return service.metric(f"replaystate_{name}_total", tenant=tenant.name, **labels)

    fell_back = {"action": "demoted", "reason": "issuer_mismatch", "mode": "enforce"}
    assert count("turns", wire="openai_chat", provider="deepseek", **fell_back) == 3
    assert count("turns", new="true", **fell_back) == count("new_turns", **fell_back) == 1
    assert count("turns", action="restored", reason="none") == 3
    assert count("new_turns", action="restored") == count("missing_turns") == 2
    assert count("repairs", kind="placeholder") == 3
    assert count("captures", result="stored") == 4
    durations = "replaystate_call_duration_seconds_count"
    assert service.metric(durations, tenant=tenant.name, method="prepare") == 4


def test_observe_mode_counts_what_is_lost_today(service, thread_id, new_tenant):
    tenant = new_tenant("--mode", "observe")
    labels = {"tenant": tenant.name, "mode": "observe"}
    service.step(thread_id, CLAUDE, ["Hi."], CALLING, token=tenant.token)
    # Prometheus sees an increase only in a series that was there before.
    (before,) = service.samples("replaystate_missing_turns_total", **labels)
    assert before.value == 0
    for turn in (CALLING, CALLING.bare):
        request = CLAUDE.request("Hi.", turn, LOOP[2])
        service.prepare(thread_id, CLAUDE.target, request, token=tenant.token)
    assert service.metric("replaystate_turns_total", **labels) == 2
    assert service.samples(before.name, **labels) == [before._replace(value=1)]
    assert service.metric("replaystate_turns_total", tenant=tenant.name, mode="enforce") == 0


def test_captures_recoveries_reports_and_errors(service, thread_id, new_tenant):
    tenant = new_tenant()
    token = {"token": tenant.token}
    ignored = [
        {"type": "reasoning", "action": "removed", "reason": reason}
        for reason in ("model_mismatch", 'a "new"\nreason')
    ]
    response = OPENAI.response(CALLING) | {"input_transformations": ignored}
    service.capture(thread_id, OPENAI.target, response, **token)
    lost = pb.ClientReport(lost_captures=2)
    service.capture(thread_id, OPENAI.target, response, client_report=lost, **token)
    service.capture(thread_id, OPENAI.target, events=OPENAI.events(answer(2))[:1], **token)
    late = pb.ClientReport(bypassed_timeout=3)
    request = OPENAI.request(*LOOP)
    receipt = service.prepare(
        thread_id, OPENAI.target, request, client_report=late, **token
    ).receipt
    service.recover(thread_id, OPENAI.target, receipt, 400, WRONG_ISSUER, **token)
    service.prepare(thread_id, OPENAI.target, b"]}", resume=b"unknown", **token)
    refusal(service.prepare, thread_id, OPENAI.target, b"{", **token)

    def by(name, label):
        samples = service.samples(f"replaystate_{name}_total", tenant=tenant.name)
        return {sample.labels[label]: sample.value for sample in samples if sample.value}

    assert by("captures", "result") == {"stored": 1, "duplicate": 1, "empty": 1}
    assert by("ignored_reasoning", "reason") == {"model_mismatch": 1, "other": 1}
    assert by("client_bypasses", "cause") == {"timeout": 3}
    assert by("client_lost_captures", "tenant") == {tenant.name: 2}
    assert by("recoveries", "verdict") == {"retry": 1}
    assert by("resumes", "result") == {"miss": 1}
    assert by("errors", "code") == {"invalid_argument": 1}
    assert by("errors", "reason") == {"malformed_json": 1}
    assert by("captured_bytes", "tenant")[tenant.name] > len(CALLING.blob)
    for gauge in ("calls", "bytes"):
        assert service.metric(f"replaystate_{gauge}_in_flight", tenant=tenant.name) == 0


def test_the_stores_figures_are_published(service, thread_id):
    hits = service.metric("replaystate_cache_lookups_total", result="hit")
    for number in range(2):
        service.step(thread_id, CLAUDE, ["Hi."], answer(number))
    wait_until(lambda: service.metric("replaystate_cache_lookups_total", result="hit") > hits)
    wait_until(lambda: service.metric("replaystate_stored_bytes", tenant="default"))
    assert 0 < service.metric("replaystate_cache_bytes") <= 256 << 20
    assert 0 < service.metric("replaystate_pool_connections") <= 10


def test_rare_events_are_exported_before_they_happen(service, new_tenant):
    tenant = new_tenant()
    service.call("CheckToken", token=tenant.token)
    for name, labels in {
        "replaystate_new_turns_total": {
            "action": "dropped",
            "reason": "no_blob",
            "mode": "enforce",
        },
        "replaystate_errors_total": {"method": "prepare", "code": "data_loss"},
        "replaystate_client_lost_captures_total": {},
    }.items():
        assert [s.value for s in service.samples(name, tenant=tenant.name, **labels)] == [0]


async def test_tenants_that_share_a_label_share_its_gauges(monkeypatch):
    monkeypatch.setattr(metrics, "tenant_label", lambda _: "(shared)")
    tenant = SimpleNamespace(name="", limits=Limits())
    for size in (3, 4):
        in_flight = InFlight(tenant, 10, 10)
        in_flight.add_call(tenant)
        in_flight.add_bytes(tenant, size)
    assert [
        REGISTRY.get_sample_value(f"replaystate_{gauge}_in_flight", {"tenant": "(shared)"})
        for gauge in ("calls", "bytes")
    ] == [2, 7]


def test_tenants_past_the_bound_share_a_label(monkeypatch):
    monkeypatch.setattr(metrics, "MAX_TENANT_LABELS", 2)
    monkeypatch.setattr(metrics, "_labelled_tenants", set())
    labels = [metrics.tenant_label(name) for name in ("a", "b", "c", "d", "a")]
    assert labels == ["a", "b", "(other)", "(other)", "a"]
