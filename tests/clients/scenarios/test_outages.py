"""The application gets its answers whatever happens to the service."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc
import pytest

from tests.clients.driver import DriverError, home_of, suspended
from tests.clients.scripted import Conversation, script_for
from tests.support.conversations import CLAUDE
from tests.support.service import free_addresses, wait_until

pytestmark = pytest.mark.toolchain


def bypasses(service):
    samples = service.samples("replaystate_client_bypasses_total", tenant="default")
    return {sample.labels["cause"]: sample.value for sample in samples if sample.value}


def test_a_stopped_service_is_bypassed_and_catches_up(launch, replicas, scripted, thread_id):
    service = replicas[0]
    chat = Conversation(launch(service).start(cooldown_ms=60_000), scripted, thread_id)
    strict = Conversation(launch(service).start("strict", 2000), scripted, f"{thread_id}-strict")
    chat.step()
    given = strict.next_answer()
    held = script_for(CLAUDE, given, streamed=True).gated()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(lambda: strict.open(held).read())
        wait_until(lambda: strict.received)
        service.stop()
        held.gate.release(len(held.chunks))

        assert [chat.step(streamed=step % 2) for step in range(4)] == [[]] * 4
        assert chat.received[0].body == chat.request
        assert chat.driver.causes("bypassed") == ["error"] * 2 + ["circuit_open"] * 2
        # Strict mode withholds an answer that it could not capture, and sends no request.
        assert reading.exception().kind == "UnavailableError"
    with pytest.raises(DriverError, match="UnavailableError"):
        strict.step()
    assert not strict.received

    service.start()
    wait_until(lambda: chat.driver.kinds().count("captured") == 5)
    assert chat.step() == [1, 2, 3, 4, 5]
    assert bypasses(service) == {"error": 2, "circuit_open": 2}
    assert "capture_lost" not in chat.driver.kinds()


def test_a_hook_starts_and_closes_without_the_service(launch, scripted, thread_id):
    nowhere = {"REPLAYSTATE_ADDRESS": free_addresses(1)[0]}
    chat = Conversation(launch(**nowhere).start(), scripted, thread_id)
    assert len(chat.driver.warnings) == 1
    chat.step()
    chat.driver.ask("stop")
    assert chat.driver.causes("capture_lost") == ["closed"]
    with pytest.raises(DriverError, match="UnavailableError"):
        launch(**nowhere).start("strict", 300)


def test_a_silent_replica_leaves_time_for_another(launch, replicas, scripted, thread_id):
    chat = Conversation(launch(*replicas).start(timeout_ms=3000), scripted, thread_id)
    chat.step()
    with suspended(home_of(thread_id, replicas)):
        assert chat.step() == [1]
    assert chat.driver.kinds() == ["prepared", "captured"] * 2


@pytest.mark.parametrize("code", ["INTERNAL", "UNKNOWN", "ABORTED"])
def test_a_status_that_is_not_the_services_own_is_retried(interposed_chat, interposer, code):
    codes = itertools.cycle([grpc.StatusCode[code], None])
    interposer.interfere = lambda *_: next(codes)
    interposed_chat.step()
    assert interposed_chat.driver.kinds() == ["prepared", "captured"]


def test_a_caller_that_gives_up_is_not_kept_waiting(launch, replicas, scripted, thread_id):
    chat = Conversation(launch(replicas[0]).start(timeout_ms=600_000), scripted, thread_id)
    with suspended(replicas[0]), pytest.raises(DriverError, match=r"TimeoutError|deadline"):
        chat.step(give_up_ms=200)
    assert not chat.received
    assert not chat.driver.events
    chat.step()


def test_a_slow_service_is_bypassed(launch, replicas, scripted, thread_id):
    service = replicas[0]
    chat = Conversation(launch(service).start(timeout_ms=700), scripted, thread_id)
    before = bypasses(service).get("timeout", 0)
    with suspended(service):
        assert chat.step(streamed=True) == []
    assert chat.driver.causes("bypassed") == ["timeout"]
    # The queued Capture goes before its thread's next Prepare.
    assert chat.step() == [1]
    assert bypasses(service)["timeout"] > before


def test_a_rolling_restart_under_load_fails_no_call(launch, replicas, scripted, thread_id):
    driver, restarted = launch(*replicas).start(), Event()

    def converse(index):
        chat = Conversation(driver, scripted, f"{thread_id}-{index}")
        while not restarted.wait(0.05):
            assert chat.step(streamed=index % 2) == list(range(1, len(chat.answers)))
        return len(chat.answers)

    with ThreadPoolExecutor(6) as pool:
        steps = pool.map(converse, range(6))
        try:
            wait_until(lambda: len(driver.events) > 12)
            for replica in replicas:
                replica.restart()
        finally:
            restarted.set()
        assert min(steps) > 2
    assert set(driver.kinds()) == {"prepared", "captured"}
