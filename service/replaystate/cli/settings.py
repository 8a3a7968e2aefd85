"""Options that are also environment variables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def setting(flag: str, help: str, **details: Any) -> Callable[[Command], Command]:
    """An option that is also a REPLAYSTATE_* variable."""
    variable = "REPLAYSTATE_" + flag.removeprefix("--").replace("-", "_").upper()
    details.setdefault("show_default", True)
    return click.option(flag, help=help, envvar=variable, show_envvar=True, **details)


def trimmed(text: str) -> str:
    """Values from Secrets and env files often bring a line ending or a byte order mark."""
    return text.removeprefix("\ufeff").strip()


def file_setting(flag: str, help: str, **details: Any) -> Callable[[Command], Command]:
    """A `setting` whose value is an absolute path, or None if it is blank."""

    def to_path(text: str) -> Path | None:
        return Path(name).expanduser().absolute() if (name := trimmed(text)) else None

    details.setdefault("metavar", "FILE")
    return setting(flag, help, type=to_path, **details)
