"""`replaystate audit`."""

from dataclasses import asdict

import click

from replaystate.cli.output import json_option, print_rows
from replaystate.cli.store_options import administer, store_options
from replaystate_storage import StoreSettings

_COUNT = click.IntRange(1, 2**63 - 1)


@click.command()
@click.option("--tenant", type=str.strip, metavar="NAME", help="Only this tenant's entries.")
@click.option("--before", type=_COUNT, metavar="ID", help="Only entries before this one.")
@click.option("--limit", type=_COUNT, metavar="N", default=100, help="The last N.  [default: 100]")
@json_option
@store_options
def audit(
    store: StoreSettings, tenant: str | None, before: int | None, limit: int, as_json: bool
) -> None:
    """List administrative actions and deletes, oldest first."""
    entries = administer(
        store, lambda admin: admin.audit.read(tenant=tenant, before=before, limit=limit)
    )
    print_rows([asdict(entry) for entry in entries], as_json, empty="There are no entries.")
