"""The options that say where the store is, and the ways to open it from a command.

@click.command()
@store_options
def serve(store: StoreSettings) -> None:
    with storage_errors():
        ...  # async with open_store(store, new_view, cache_bytes) as opened:
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from replaystate.cli.output import safe
from replaystate_storage import Admin, StorageError, StoreSettings, open_admin

T = TypeVar("T")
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


def store_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the store's options to a command, which gets them as `store: StoreSettings`."""

    @file_setting(
        "--data-dir",
        "Holds the embedded Postgres, the keyring and the first token.",
        metavar="DIR",
        show_default="the user's data directory; for root /var/lib/replaystate",
    )
    @setting("--database-url", "Use this Postgres instead of the embedded one.", metavar="URL")
    @file_setting("--keyring-file", "The root keys.", show_default="DIR/keyring")
    @setting("--pgbouncer", "The database is behind a pooler in transaction mode.", is_flag=True)
    @functools.wraps(command)
    def with_settings(
        *arguments: object,
        data_dir: Path | None,
        database_url: str | None,
        keyring_file: Path | None,
        pgbouncer: bool,
        **options: object,
    ) -> T:
        store = StoreSettings(
            data_dir=data_dir,
            database_url=trimmed(database_url or "") or None,
            keyring_file=keyring_file,
            pgbouncer=pgbouncer,
        )
        return command(*arguments, store=store, **options)

    return with_settings


@contextmanager
def storage_errors() -> Iterator[None]:
    """End the command with a storage error's message and status 1, not with a traceback."""
    try:
        yield
    except StorageError as error:
        raise click.ClickException("\n".join(map(safe, str(error).splitlines()))) from None


def administer(
    store: StoreSettings, work: Callable[[Admin], Awaitable[T]], *, create: bool = False
) -> T:
    """Run `work` on the store, whether or not a service is running on it."""

    async def run() -> T:
        async with open_admin(store, create=create) as admin:
            return await work(admin)

    with storage_errors():
        return asyncio.run(run())
