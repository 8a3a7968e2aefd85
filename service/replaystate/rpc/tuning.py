"""Settings of the process that suit a server of large messages."""

import asyncio
import ctypes
import gc
import platform
import sys

# The parameters of mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_SPARE_BYTES = 64 << 20
_TRIM_SECONDS = 5
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_allocator() -> None:
    """Reuse the memory of bodies up to 16 MiB, and give that of larger ones back at once.

    By default glibc faults in fresh pages for each copy of a body, which doubles the cost of a
    long Prepare, and keeps each thread's peak in an arena of its own.
    """
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, 16 << 20)
        _GLIBC.mallopt(_TRIM_THRESHOLD, _SPARE_BYTES)
        _GLIBC.mallopt(_ARENA_MAX, 2)


async def return_free_memory() -> None:
    """By itself glibc returns only the top of its heap, so a burst's peak would stay resident."""
    while _GLIBC:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(_GLIBC.malloc_trim, _SPARE_BYTES)


def tune_interpreter() -> None:
    # The loop waits this long for the interpreter lock each time it wakes beside a busy worker.
    sys.setswitchinterval(0.0005)
    # A full collection walks every cached thread, so leave out what start-up made, and do fewer.
    gc.freeze()
    gc.set_threshold(20_000, 5, 10)
