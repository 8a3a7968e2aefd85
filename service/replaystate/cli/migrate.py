"""`replaystate migrate`."""

import asyncio

import click

import replaystate_storage
from replaystate.cli.output import safe
from replaystate.cli.settings import setting
from replaystate.cli.store_options import storage_errors, store_options
from replaystate_storage import StoreSettings


@click.command()
@setting(
    "--service-role",
    "Grant this existing database role what `serve` needs, and no more.",
    type=str.strip,
    metavar="ROLE",
)
@click.option("--dry-run", is_flag=True, help="Only say what is pending.")
@store_options
def migrate(store: StoreSettings, service_role: str | None, dry_run: bool) -> None:
    """Bring the database's schema up to date. Safe while replicas serve, and needs no keyring."""
    with storage_errors():
        run = replaystate_storage.migrate(store, service_role=service_role, dry_run=dry_run)
        result = asyncio.run(run)
    if result.before == result.after:
        click.echo(f"The schema is up to date, at version {result.after}.")
    else:
        verb = "Would migrate" if dry_run else "Migrated"
        click.echo(f"{verb} the schema from version {result.before} to {result.after}.")
    if service_role and not dry_run:
        click.echo(f"Role {safe(service_role)} has the rights that `serve` needs.")
