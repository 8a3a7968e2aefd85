"""The options that say where the store is, and the ways to open it from a command."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import click

from replaystate.cli.output import safe
from replaystate.cli.settings import Command, file_setting, setting, trimmed
from replaystate_storage import Admin, StorageError, StoreSettings, open_admin

T = TypeVar("T")


def store_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the store's options to a command, which gets them as `store: StoreSettings`."""
    return data_dir_option(database_options(command))


def data_dir_option(command: Command) -> Command:
    return file_setting(
        "--data-dir",
        "Holds the embedded Postgres, the keyring and the first token.",
        metavar="DIR",
        show_default="the user's data directory; for root /var/lib/replaystate",
    )(command)


def database_options(command: Callable[..., T]) -> Callable[..., T]:
    """The rest of `store_options`, for a command that has --data-dir already."""

    @setting("--database-url", "Use this Postgres instead of the embedded one.", metavar="URL")
    @file_setting("--keyring-file", "The root keys.", show_default="DIR/keyring")
    @setting("--pgbouncer", "The database is behind a pooler in transaction mode.", is_flag=True)
    @functools.wraps(command)
    def with_settings(
        *arguments: object,
        data_dir: Path | None = None,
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
