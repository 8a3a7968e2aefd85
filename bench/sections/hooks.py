"""What each hook adds to a model call, and to the wait for a stream's first token."""

from collections import defaultdict

import msgspec

from bench.hooked import LANGUAGES, Applications
from bench.report import LEGEND, Table
from bench.sides import Rpcs
from bench.timing import Samples, rotated
from bench.workload import Workload, require
from tests.support.conversations import OPENAI

LENGTHS = (10, 200, 1000)


async def run(rig):
    with Applications(rig) as applications:
        provider = OPENAI.but(url=f"{applications.url}/v1", account="")
        results = [_measure(rig, applications, provider, rig.scale(turns)) for turns in LENGTHS]
    for what in ("a call", "a streamed call", "the first token"):
        rows = [[name, *(each[name, what] for each in results)] for name in LANGUAGES]
        yield Table(f"What a hook adds to {what}, {LEGEND}", ["Turns", *LENGTHS], rows)


def _measure(rig, applications, provider, turns):
    """Each sample is a call through the hook, less the same call without it."""
    whole, streamed = Workload(provider), Workload(provider, streamed=True)
    pairs = max(1, rig.scale.steps // 2)
    samples, threads = defaultdict(Samples), {}

    def added(language, workload):
        thread = threads[language]
        expected, reply = whole.expected(thread), workload.reply(thread.turns)
        # An application with a hook keeps the state that it is given. This one has lost the first
        # turn's, which shows whether the hook did its job.
        history = whole.turn(0, False) + whole.history(range(1, thread.turns), True)
        body = msgspec.json.encode(whole.body(history))
        bare = applications.post(language, "/v1/responses", body, reply, "")
        hooked = applications.post(language, "/v1/responses", body, reply, thread.id)
        require(msgspec.json.decode(hooked.received) == expected, f"the {language} hook")
        thread.turns += 1
        stored = rig.service.inspect(thread.id, after=thread.turns - 1).turns
        require(len(stored) == 1, f"the {language} hook lost a Capture")
        return hooked.total - bare.total, hooked.first_chunk - bare.first_chunk

    for number in range(rig.scale.rounds):
        for language in rotated(LANGUAGES, number):
            if language not in threads or threads[language].turns > turns * 1.1 - pairs:
                threads[language] = Rpcs(rig.service).fill(whole, max(1, turns - pairs - 1))
                added(language, whole)
            calls = [added(language, whole)[0] for _ in range(pairs)]
            streams, firsts = zip(*(added(language, streamed) for _ in range(pairs)), strict=True)
            samples[language, "a call"].rounds.append(calls)
            samples[language, "a streamed call"].rounds.append(streams)
            samples[language, "the first token"].rounds.append(firsts)
    return samples
