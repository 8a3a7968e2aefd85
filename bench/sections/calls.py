"""Recover, Route, Redact, and the command line's start-up."""

import itertools

from bench.report import LEGEND, Table
from bench.serialisers import stdlib
from bench.sides import PLAIN, Rpcs
from bench.timing import Samples, repeat, timed
from bench.workload import require
from replaystate.v1 import replaystate_pb2 as pb
from tests.support.conversations import AZURE, OPENAI, XAI
from tests.support.service import run_cli

LENGTHS = (10, 200, 1000)
_CANDIDATES = [AZURE.target, OPENAI.target, XAI.target]
_REJECTION = {
    "error": {
        "code": "invalid_encrypted_content",
        "message": "The encrypted content for item rs_1 could not be verified.",
    }
}


async def run(rig):
    results = [_calls(rig, rig.scale(turns)) for turns in LENGTHS]
    rows = [[name, *(each[name] for each in results)] for name in results[0]]
    yield Table(f"Other calls, as plain RPCs, {LEGEND}", ["Turns", *LENGTHS], rows)
    yield Table(f"The command line, {LEGEND}", ["", "Time"], _commands(rig))


def _calls(rig, turns):
    service, rounds = rig.service, max(2, rig.scale.rounds // 2)
    thread = Rpcs(service).fill(PLAIN, turns)
    whole, lengths = stdlib(PLAIN.expected(thread)), itertools.count(turns)
    blob, target = PLAIN.answer(0).blob.encode(), PLAIN.target()

    def redact():
        seconds, reply = timed(service.call, "Redact", json=whole)
        require(reply.json.count(b"[redacted]") == turns and blob not in reply.json, "Redact")
        return seconds

    def step():
        thread.turns = next(lengths)
        prepared = service.prepare(thread.id, target, stdlib(PLAIN.request(thread)))
        service.call(
            "Capture",
            thread_id=thread.id,
            target=target,
            receipt=prepared.receipt,
            **PLAIN.reply(thread.turns),
        )
        thread.turns += 1
        return stdlib(PLAIN.request(thread))

    def route():
        seconds, reply = timed(
            service.call, "Route", thread_id=thread.id, request=step(), candidates=_CANDIDATES
        )
        require(reply.pinned == 1 and reply.fits[1].kept_turns == thread.turns, "Route")
        return seconds

    refolds = []

    def recover():
        request = step()
        receipt = service.prepare(thread.id, target, request).receipt
        seconds, reply = timed(service.recover, thread.id, target, receipt, 400, _REJECTION)
        refold, prepared = timed(service.prepare, thread.id, target, request)
        cured = reply.verdict == pb.VERDICT_RETRY and b'"encrypted_content"' not in prepared.request
        require(cured, "Recover")
        refolds.append([refold])
        return seconds

    first_route = route()
    return {
        "Route, 3 candidates, first call": f"{first_route * 1000:.1f}",
        "Route, on each later step": repeat(route, rounds, 2),
        "Recover": repeat(recover, rounds, 2),
        "The Prepare after it": Samples(refolds),
        "Redact the whole request": repeat(redact, rounds, 2),
    }


def _commands(rig):
    answer = PLAIN.reply(0)["response"].decode()
    rounds = max(2, rig.scale.rounds // 2)

    def command(expected, *args, **options):
        def measure():
            seconds, done = timed(run_cli, *args, **options)
            require(done.returncode == 0 and expected in done.stdout, f"replaystate {args}")
            return seconds

        return repeat(measure, rounds, 1)

    def serve():
        replica = rig.service.replica()
        try:
            return timed(replica.start)[0]
        finally:
            replica.close()

    return [
        ["`--help`", command("Commands", "--help")],
        ["`redact`, one answer", command("[redacted]", "redact", input=answer)],
        ["`tenant list`", command("default", "tenant", "list", *rig.service.store_args)],
        ["`serve`, until it is ready", repeat(serve, rounds, 1)],
    ]
