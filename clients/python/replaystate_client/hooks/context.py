"""Where a hook finds the thread id."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

THREAD_HEADER = "x-replaystate-thread"

_thread_id: ContextVar[str] = ContextVar("replaystate_thread_id", default="")


@contextmanager
def thread(thread_id: str | int | UUID) -> Iterator[None]:
    """Names the conversation of the model calls made in this block, and in tasks started in it."""
    if thread_id is None or not str(thread_id).strip():
        raise ValueError("the thread id is empty")
    token = _thread_id.set(str(thread_id))
    try:
        yield
    finally:
        _thread_id.reset(token)


def current_thread() -> str:
    """The id from `thread`, else LangGraph's, else the empty string."""
    return _thread_id.get() or _langgraph_thread()


def _langgraph_thread() -> str:
    # No graph can be running unless the application has imported this module.
    module = sys.modules.get("langchain_core.runnables.config")
    config = module and module.var_child_runnable_config.get()
    thread_id = (config or {}).get("configurable", {}).get("thread_id")
    return "" if thread_id is None else str(thread_id)
