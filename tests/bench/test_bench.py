"""The benchmark runs, and refuses wrong output. Nothing here depends on a time."""

import gzip
import json
import subprocess
import sys

import pytest

from bench.rig import ROOT
from bench.sides import PLAIN, AsyncCalls, Ours, Peer, Rpcs, SyncCalls
from bench.timing import Samples, alternate
from bench.workload import WrongOutputError
from tests.support.conversations import CLAUDE, answer


@pytest.mark.parametrize("calls", [SyncCalls, AsyncCalls, Rpcs])
async def test_each_step_is_sampled_and_stored(service, calls):
    side = Ours(service, calls)
    thread = side.open(3)
    assert len((await side.run([thread], 2)).steps) == 2
    assert len(service.inspect(thread.id).turns) == 5


@pytest.mark.parametrize("by_digest", [False, True])
async def test_a_step_that_does_not_restore_state_is_refused(service, by_digest):
    side = Ours(service, SyncCalls, by_digest=by_digest)
    threads = [side.open(3) for _ in range(2)]
    await side.run(threads, 1)
    service.delete_thread(threads[-1].id)
    with pytest.raises(WrongOutputError):
        await side.run(threads, 1)


async def test_a_peer_that_sends_another_history_is_refused():
    class Forgetful:
        def ask(self, turns=(), **_):
            return {"digests": {thread_id: ["0" * 64] for thread_id in turns}}

    side = Peer(Forgetful(), "EncryptedSession")
    with pytest.raises(WrongOutputError):
        await side.run([side.open(1)], 1)


async def test_sides_take_turns_on_threads_of_the_stated_length(service):
    taken = []

    class Watched(Ours):
        async def run(self, threads, steps):
            taken.append((self, threads[0].turns, steps))
            return await super().run(threads, steps)

    first, second = Watched(service, Rpcs, PLAIN), Watched(service, Rpcs, PLAIN)
    await alternate({"first": first, "second": second}, turns=4, rounds=2, steps=3)
    timed = [each for each in taken if each[2] == 3]
    assert timed == [(first, 3, 3), (second, 3, 3), (second, 3, 3), (first, 3, 3)]


def test_a_summary_has_the_median_the_p99_and_the_spread_between_rounds():
    samples = Samples([[0.001] * 99 + [0.5], [0.002] * 97 + [0.1] * 3, [0.003] * 100])
    assert str(samples) == "2.00 (100, ±25%)"


@pytest.mark.toolchain
def test_every_section_runs(tmp_path):
    sent = {"wire": "anthropic_messages", "url": f"{CLAUDE.url}/v1/messages", "model": CLAUDE.model}
    exchanges = [
        sent
        | {"request": CLAUDE.request(*history), "response": CLAUDE.response(answer(len(history)))}
        | {"status": 200, "events": None}
        for history in (["Hello?"], ["Hello?", answer(1), "And?"])
    ]
    line = json.dumps({"id": "two steps", "exchanges": exchanges})
    (tmp_path / "claude.jsonl.gz").write_bytes(gzip.compress(line.encode()))
    options = ["--tiny", "--recordings", tmp_path, "--plot", tmp_path / "plot.svg"]
    done = subprocess.run(
        [sys.executable, "-m", "bench", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for row in ("LangGraph, encrypted", "Gemini, streamed", "Added by the hook: Go", "Ratio"):
        assert f"| {row} |" in done.stdout
    assert "EncryptedSession" in (tmp_path / "plot.svg").read_text()
