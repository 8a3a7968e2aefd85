"""Background work. Each chore has a task of its own, so one that hangs stops no other."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

Chore = Callable[[], Awaitable[None]]

log = structlog.get_logger(__name__)


async def repeat(name: str, chore: Chore, pause_seconds: float) -> None:
    """Run `chore` until cancelled. Of a run of failures, the first is logged."""
    is_failing = False
    while True:
        try:
            await chore()
            is_failing = False
        except Exception as error:
            if not is_failing:
                log.error("chore_failed", chore=name, exc_info=error)
            is_failing = True
        await asyncio.sleep(pause_seconds)
