"""`python -m tests.simulation.run COUNT` plays conversations with each client, and reports."""

import multiprocessing
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from random import Random

from replaystate.standins import Fate
from tests.simulation.clients import Client, ServedClient
from tests.simulation.providers import Providers
from tests.simulation.story import STEPS
from tests.support.service import Service

COHORT = 100
KEPT_GOAL = 0.99


@dataclass
class Result:
    counts: Counter = field(default_factory=Counter)
    events: Counter = field(default_factory=Counter)
    fouls: list = field(default_factory=list)

    def __add__(self, other):
        return Result(
            self.counts + other.counts, self.events + other.events, self.fouls + other.fouls
        )

    def part(self, name):
        """The counts under one heading: "calm" is before any mishap, "captured" is stored state."""
        return Counter({key[1]: n for key, n in self.counts.items() if key[0] == name})

    @property
    def keeps_enough(self):
        return all(kept(self.part(name)) >= KEPT_GOAL for name in ("calm", "captured"))


def play(clients, between_steps=lambda step: None):
    """The conversations advance side by side, so that a restart falls in the middle of each."""
    for step in range(STEPS):
        between_steps(step)
        for client in clients:
            if not client.wedged:
                client.step()
    return sum((Result(client.counts, client.story.events) for client in clients), Result())


def play_naive(seeds, habit):
    with Providers(seeds[0]) as providers:
        return play([Client(seed, providers, habit) for seed in seeds])


def play_served(seeds):
    """The service restarts twice: once after SIGTERM, and once after SIGKILL."""
    steps = Random(seeds[0]).sample(range(1, STEPS), 2)
    restarts = dict(zip(steps, [signal.SIGTERM, signal.SIGKILL], strict=True))
    with Providers(seeds[0]) as providers, Service() as service:

        def restart(step):
            if step in restarts:
                service.stop(restarts[step])
                service.start()

        clients = [ServedClient(seed, providers, service) for seed in seeds]
        result = play(clients, restart)
    result.fouls = [foul for client in clients for foul in client.referee.fouls]
    result.events["restart"] = len(restarts)
    return result


def kept(counts, missing=(Fate.WITHHELD,)):
    return counts[Fate.ACCEPTED] / sum(counts[fate] for fate in (Fate.ACCEPTED, *missing))


def _play_cohort(seeds):
    results = play_served(seeds), play_naive(seeds, "keeps"), play_naive(seeds, "drops")
    print(f"played {seeds[0]} to {seeds[-1]}", file=sys.stderr)
    return results


def _report(served, keeper, dropper):
    print("| Client | Steps answered | Rejections | Wedged | Accepted | Withheld | Kept |")
    print("| --- |" + " ---: |" * 6)
    columns = ("answered", "rejections", "wedged", Fate.ACCEPTED, Fate.WITHHELD)
    for name, result in ("replaystate", served), ("Keeps all", keeper), ("Drops all", dropper):
        figures = " | ".join(f"{result.counts[column]:,}" for column in columns)
        print(f"| {name} | {figures} | {kept(result.counts):.2%} |")
    parts = served.part("calm"), served.part("captured"), served.counts
    for title, counts in zip(("Before any mishap", "Captured", "All"), parts, strict=True):
        fates = _listed({fate: counts[fate] for fate in Fate})
        strictly = kept(counts, (Fate.WITHHELD, Fate.FOREGONE))
        print(f"{title}: {kept(counts):.2%} kept, {strictly:.2%} counting foregone; {fates}")
    print(f"Steps before any mishap: {served.part('calm')['answered']:,}")
    print(f"Rejected after: {_listed(served.part('rejected after'))}")
    print(f"Not restored: {_listed(served.part('reason'))}")
    print(f"Events: {_listed(served.events)}")
    print(f"Fouls: {len(served.fouls)}", *served.fouls[:20], sep="\n")


def _listed(counts):
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))


def main(count):
    started = time.monotonic()
    cohorts = [range(at, min(at + COHORT, count)) for at in range(0, count, COHORT)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        by_client = zip(*pool.map(_play_cohort, cohorts), strict=True)
    served, keeper, dropper = (sum(results, Result()) for results in by_client)
    _report(served, keeper, dropper)
    print(f"{count:,} conversations of {STEPS} steps in {time.monotonic() - started:.0f} s")
    if served.fouls or not served.keeps_enough:
        sys.exit("The simulation failed.")


if __name__ == "__main__":
    main(int(sys.argv[1]))
