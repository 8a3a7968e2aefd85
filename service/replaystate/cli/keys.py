"""`replaystate keys`."""

from collections.abc import Callable
from dataclasses import asdict

import click

from replaystate.cli.output import json_option, note, print_json, print_rows, progress, safe
from replaystate.cli.store_options import administer, storage_errors, store_options
from replaystate_storage import Admin, ConfigurationError, FileKeyring, StoreSettings

key_argument = click.argument("key_id", metavar="ID", type=str.strip)


@click.group()
def keys() -> None:
    """Manage the root keyring.

    To rotate the root key while replicas serve: add, promote, rewrap, verify, retire.
    """


@keys.command()
@store_options
def add(store: StoreSettings) -> None:
    """Add a new key to the keyring, and print its id.

    Given only --keyring-file, this uses no database, and makes the file if there is none.
    """
    keyring = FileKeyring(store.keyring_path)

    async def add_and_record(admin: Admin) -> str:
        key_id = keyring.add()
        await admin.keys.note_added(key_id)
        return key_id

    if store.keyring_file and not store.database_url and not store.data_dir:
        with storage_errors():
            click.echo(keyring.add())
    else:
        click.echo(administer(store, add_and_record))


@keys.command("list")
@json_option
@store_options
def list_keys(store: StoreSettings, as_json: bool) -> None:
    """List root keys, and how many tenants' keys each wraps."""
    found = administer(store, lambda admin: admin.keys.list())
    print_rows([asdict(key) for key in found], as_json)


@keys.command()
@key_argument
@store_options
def promote(store: StoreSettings, key_id: str) -> None:
    """Make key ID the primary key, once every running replica holds it."""
    administer(store, lambda admin: admin.keys.promote(key_id))
    note(f"Key {key_id} is now the primary key. Next, run `replaystate keys rewrap`.")


@keys.command()
@store_options
def rewrap(store: StoreSettings) -> None:
    """Wrap every tenant's key with the primary key. Safe to interrupt and to repeat."""
    with progress("Rewrapping tenant keys") as report:
        old_ids, count = administer(store, lambda admin: _rewrap(admin, report))
    note(f"Rewrapped {count} tenant key(s). All are now under the primary key.")
    for key_id in old_ids:
        note(f"Next, run `replaystate keys verify`, then `replaystate keys retire {key_id}`.")


async def _rewrap(admin: Admin, report: Callable[[int, int], None]) -> tuple[list[str], int]:
    old_ids = [key.id for key in await admin.keys.list() if key.tenants and not key.is_primary]
    return old_ids, await admin.keys.rewrap(report)


@keys.command()
@click.option("--records", is_flag=True, help="Also open every record. Reads the whole database.")
@json_option
@store_options
def verify(store: StoreSettings, records: bool, as_json: bool) -> None:
    """Check that every tenant's and thread's key opens. The status is 1 if any does not."""
    with progress("Verifying threads") as report:
        found = administer(store, lambda admin: admin.keys.verify(records=records, progress=report))
    if as_json:
        print_json(asdict(found))
    else:
        for problem in found.problems:
            click.echo(safe(problem))
        checked = f"{found.tenants} tenant key(s), {found.threads} thread key(s)"
        checked += f", {found.records} record(s)" if records else ""
        click.echo(f"Checked {checked}: {len(found.problems)} problem(s).")
    if found.problems:
        raise SystemExit(1)


@keys.command()
@key_argument
@store_options
def retire(store: StoreSettings, key_id: str) -> None:
    """Take key ID out of the keyring. Refused while the database still uses it."""
    administer(store, lambda admin: admin.keys.retire(key_id))
    try:
        aside = FileKeyring(store.keyring_path).set_aside(key_id)
    except ConfigurationError as error:
        note(f"The database no longer uses key {key_id}, but it is still in the keyring: {error}.")
        note("Remove its line at the keyring's source, and keep a copy for older backups.")
    else:
        note(f"Retired key {key_id} to {aside}. Backups from before the rewrap need it.")
