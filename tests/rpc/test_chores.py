import asyncio
from unittest.mock import Mock

import pytest

from replaystate.rpc import chores


async def test_a_chore_outlives_its_failures_and_each_run_of_them_is_logged(monkeypatch):
    monkeypatch.setattr(chores, "log", Mock())
    results = [KeyError(), KeyError(), None, OSError(), asyncio.CancelledError()]

    async def chore():
        if error := results.pop(0):
            raise error

    with pytest.raises(asyncio.CancelledError):
        await chores.repeat("test", chore, 0)
    logged = [type(call.kwargs["exc_info"]) for call in chores.log.error.call_args_list]
    assert logged == [KeyError, OSError]
