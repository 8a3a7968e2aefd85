"""Looks for input whose cost grows faster than its size: `python -m tests.fuzz.growth [NAME...]`.

Each case builds a call of the core for a size n. Eight times the size may take twice what
proportion allows, which is above noise and far below a square.
"""

import gc
import sys
import time
import tracemalloc
from contextlib import suppress

from replaystate import replay
from tests.fuzz.growth_cases import CASES

FACTOR = 8
ALLOWED = 2 * FACTOR
LONG_ENOUGH = 0.7
NOISE = 0.005
LARGEST = 2**17


def seconds(case, size):
    call = case(size)
    gc.collect()
    gc.disable()
    start = time.process_time()
    with suppress(replay.BadInput):
        call()
    gc.enable()
    return time.process_time() - start


def peak_bytes(case, size):
    call = case(size)
    tracemalloc.start()
    with suppress(replay.BadInput):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(case):
    """A size at which the case takes a while, and how time and memory grow up to there."""
    size = 2048
    while (large := seconds(case, size)) < LONG_ENOUGH and size < LARGEST:
        size *= 2
    slower = large / max(seconds(case, size // FACTOR), NOISE)
    traced = size // FACTOR  # Tracing is slow.
    return size, large, slower, peak_bytes(case, traced) / peak_bytes(case, traced // FACTOR)


def main(names):
    failures = 0
    for name in names or CASES:
        size, taken, slower, larger = measure(CASES[name])
        failed = max(slower, larger) > ALLOWED
        failures += failed
        verdict = "NOT LINEAR" if failed else "ok"
        print(
            f"{name:44} n={size:<7}{taken:5.2f} s  "
            f"time x{slower:<5.0f}memory x{larger:<4.0f}{verdict}"
        )
    print(f"{len(names or CASES)} cases, {failures} not linear")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
