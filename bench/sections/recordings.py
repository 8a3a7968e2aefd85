"""Recorded provider traffic, from a folder in the format that docs/performance.md describes."""

import gzip
import json
import re
import uuid
from collections import defaultdict
from urllib.parse import urlsplit

from bench.hooked import LANGUAGES, Applications
from bench.report import Table
from bench.timing import Samples, ms, timed
from bench.workload import require
from replaystate.v1 import replaystate_pb2 as pb
from tests.support.service import encode, target

_LARGE_BYTES = 32 << 10
_OPAQUE = re.compile(rb"[\w+/=-]{100,}")


class _Times(defaultdict):
    """Samples by what was timed, and by whether its input was large."""

    def __init__(self):
        super().__init__(lambda: (Samples(), Samples()))

    def note(self, name, size, seconds):
        self[name][size >= _LARGE_BYTES].rounds.append([seconds])

    def call(self, service, method, size, **fields):
        seconds, reply = timed(service.call, method, **fields)
        self.note(method, size, seconds)
        return reply


async def run(rig):
    conversations = []
    for path in sorted(rig.recordings.glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            conversations += [json.loads(line) for line in lines]
    require(conversations, f"{rig.recordings} holds no *.jsonl.gz file")
    times = _Times()
    for conversation in conversations:
        _replay(rig.service, conversation, times)
    with Applications(rig) as applications:
        for conversation in conversations:
            for language in LANGUAGES:
                _replay_hooked(applications, language, conversation, times)
    yield Table(
        f"{len(conversations)} recorded conversations, ms: median (p99, count)",
        ["Input", "Under 32 KiB", "Larger"],
        [[name, *map(_summary, by_size)] for name, by_size in times.items()],
    )


def _summary(samples):
    count = len(samples.rounds)
    return f"{ms(samples.median)} ({ms(samples.p99)}, {count})" if count else ""


def _replay(service, conversation, times):
    thread, issued = {"thread_id": str(uuid.uuid4())}, set()
    for exchange in conversation["exchanges"]:
        if not exchange["request"]:
            continue
        to = target(exchange["wire"], exchange["url"], exchange["model"] or "")
        request = encode(exchange["request"])
        size = len(request)
        json.loads(times.call(service, "Redact", size, json=request).json)
        prepared = times.call(
            service, "Prepare", size, **thread, target=to, request=request, keep_unknown_state=True
        )
        lost = issued.intersection(_OPAQUE.findall(request)) - {*_OPAQUE.findall(prepared.request)}
        is_explained = any(each.reason for each in prepared.outcomes)
        require(is_explained or not lost, f"{conversation['id']}: state was lost")
        routed = times.call(service, "Route", size, **thread, request=request, candidates=[to])
        restored = sum(each.action == pb.ACTION_RESTORED for each in prepared.outcomes)
        require(routed.fits[0].kept_turns == restored, f"{conversation['id']}: Route disagrees")

        sent = thread | {"target": to, "receipt": prepared.receipt}
        answer, events = encode(exchange["response"]), [*map(encode, exchange["events"] or ())]
        issued.update(_OPAQUE.findall(b"".join([answer, *events])))
        if exchange["status"] != 200:
            error = {"http_status": exchange["status"], "error_body": answer}
            times.call(service, "Recover", len(answer), **sent, **error)
        elif events:
            times.call(service, "Capture", sum(map(len, events)), **sent, events=events)
        else:
            times.call(service, "Capture", len(answer), **sent, response=answer)


def _replay_hooked(applications, language, conversation, times):
    """Only a recorded URL's path is used: every request goes to the provider on loopback."""
    thread_id = str(uuid.uuid4())
    for exchange in conversation["exchanges"]:
        if exchange["request"] and exchange["response"] and exchange["status"] == 200:
            request, response = encode(exchange["request"]), encode(exchange["response"])
            path = "/" + urlsplit(exchange["url"]).path.lstrip("/")
            call = (language, path, request, {"response": response})
            bare, hooked = applications.post(*call, ""), applications.post(*call, thread_id)
            size = len(request) + len(response)
            times.note(f"Added by the hook: {language}", size, hooked.total - bare.total)
