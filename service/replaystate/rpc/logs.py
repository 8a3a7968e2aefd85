"""Structured logs on stderr. An exception is logged as types and places, never as its message,
which could quote a payload."""

import asyncio
import logging
import traceback
from typing import Any

import structlog
from structlog.typing import ExcInfo, Processor

_OWN_LOGGERS = ("replaystate", "replaystate_storage")


def configure(level: str, log_format: str) -> None:
    """Route structlog and the standard library's loggers to stderr, as `json` or `text`."""
    renderer: Processor = (
        structlog.processors.JSONRenderer()
        if log_format == "json"
        else structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])
    )
    handler = logging.StreamHandler()
    # gRPC logs this as an error when a caller leaves just before its reply.
    handler.addFilter(lambda record: not str(record.msg).startswith("ExecuteBatchError"))
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.processors.TimeStamper(fmt="iso", utc=True),
                structlog.processors.ExceptionRenderer(_outline),
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                renderer,
            ]
        )
    )
    # Libraries print what they handle at their debug levels, so `level` is not for them.
    number = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(number, logging.WARNING), force=True)
    for name in _OWN_LOGGERS:
        logging.getLogger(name).setLevel(number)
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(number),
    )


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Stand in for asyncio's own handler, which prints a callback's arguments."""
    structlog.get_logger(__name__).error("task_failed", exc_info=context.get("exception"))


def _outline(exc_info: ExcInfo) -> list[dict[str, object]]:
    chain: list[dict[str, object]] = []
    error: BaseException | None = exc_info[1]
    while error is not None and len(chain) < 5:
        frames = traceback.walk_tb(error.__traceback__)
        places = [f"{f.f_globals.get('__name__')}.{f.f_code.co_name}:{line}" for f, line in frames]
        chain.append({"type": type(error).__qualname__, "stack": places[-20:]})
        error = error.__cause__ or error.__context__
    return chain
