"""Takes samples from several sides in turn, and summarises them."""

import gc
import math
import statistics
import time
from dataclasses import dataclass, field


@dataclass
class Samples:
    """Seconds, in the rounds in which they were taken."""

    rounds: list[list[float]] = field(default_factory=list)

    @property
    def ordered(self):
        return sorted(seconds for each in self.rounds for seconds in each)

    @property
    def median(self):
        return statistics.median(self.ordered)

    @property
    def p99(self):
        ordered = self.ordered
        return ordered[math.ceil(len(ordered) * 0.99) - 1]

    @property
    def spread(self):
        return spread([statistics.median(each) for each in self.rounds])

    def __str__(self):
        return f"{ms(self.median)} ({ms(self.p99)}, ±{self.spread:.0%})"


def spread(values):
    """Half the interquartile range, as a share of the median."""
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return (high - low) / 2 / middle


def ms(seconds):
    value = seconds * 1000
    return f"{value:,.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def rotated(names, turn):
    names = list(names)
    return names[turn % len(names) :] + names[: turn % len(names)]


async def alternate(sides, turns, rounds, steps):
    """Time `steps` on each side in each round, on threads whose lengths centre on `turns`.

    A short thread serves for one round, since steps lengthen it. Its first step is not timed.
    """
    rounds_per_thread = max(1, min(rounds, turns // (9 * steps)))
    first = max(0, turns - rounds_per_thread * steps // 2 - 1)
    samples, threads = {name: Samples() for name in sides}, {}
    for number in range(rounds):
        for name in rotated(sides, number):
            side = sides[name]
            if number % rounds_per_thread == 0:
                threads[name] = side.open(first)
                await side.run([threads[name]], 1)
                gc.freeze()  # The benchmark's own data must not lengthen a side's collections.
            samples[name].rounds.append((await side.run([threads[name]], steps)).steps)
    return samples


def repeat(measure, rounds, steps):
    """Samples of a function that returns the seconds that it took."""
    return Samples([[measure() for _ in range(steps)] for _ in range(rounds)])


def timed(call, /, *args, **options):
    """Return the seconds that a call took, and its result."""
    started = time.perf_counter()
    result = call(*args, **options)
    return time.perf_counter() - started, result
