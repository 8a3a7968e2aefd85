"""`replaystate token`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import timedelta

import click

from replaystate.cli.output import json_option, note, print_rows
from replaystate.cli.settings import Command
from replaystate.cli.store_options import administer, store_options
from replaystate_storage import Permission, StoreSettings

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,6}) *([smhd])", text.strip().lower())
    if not match:
        raise ValueError("give a duration such as 30s, 15m, 12h or 90d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def permission_option(default: Sequence[Permission]) -> Callable[[Command], Command]:
    return click.option(
        "--permission",
        "permissions",
        type=click.Choice(Permission, case_sensitive=False),
        multiple=True,
        default=default,
        help=f"What the token may do. Repeat for several.  [default: {', '.join(default)}]",
    )


@click.group()
def token() -> None:
    """Manage a tenant's tokens. A change reaches every replica within two seconds."""


@token.command()
@click.argument("tenant", type=str.strip)
@permission_option(default=(Permission.REPLAY,))
@click.option("--expires-in", type=duration, help="Such as 12h or 90d.  [default: never]")
@click.option("--label", type=str.strip, default="", metavar="TEXT", help="Says who holds it.")
@store_options
def create(
    store: StoreSettings,
    tenant: str,
    permissions: tuple[Permission, ...],
    expires_in: timedelta | None,
    label: str,
) -> None:
    """Print a new token for TENANT. It cannot be shown again."""
    new = administer(
        store,
        lambda admin: admin.tokens.create(tenant, permissions, label=label, lifetime=expires_in),
    )
    click.echo(new)


@token.command("list")
@click.argument("tenant", type=str.strip, required=False)
@json_option
@store_options
def list_tokens(store: StoreSettings, tenant: str | None, as_json: bool) -> None:
    """List the tokens of TENANT, or of all tenants."""
    tokens = administer(store, lambda admin: admin.tokens.list(tenant))
    print_rows([asdict(each) for each in tokens], as_json, empty="There are no tokens.")


@token.command()
@click.argument("token_id", metavar="ID", type=str.strip)
@click.option(
    "--overlap",
    type=duration,
    default="24h",
    show_default=True,
    help="How long the old token goes on working.",
)
@store_options
def rotate(store: StoreSettings, token_id: str, overlap: timedelta) -> None:
    """Print a token that replaces token ID, with the same permissions and lifetime."""
    click.echo(administer(store, lambda admin: admin.tokens.rotate(token_id, overlap=overlap)))


@token.command()
@click.argument("token_id", metavar="ID", type=str.strip)
@store_options
def revoke(store: StoreSettings, token_id: str) -> None:
    """End a token now. ID is the part between its underscores, or the whole token."""
    revoked = administer(store, lambda admin: admin.tokens.revoke(token_id))
    note(f"Revoked token {revoked}.")
