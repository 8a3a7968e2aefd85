"""`replaystate tenant`."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, cast

import click

from replaystate.cli.output import Size, json_option, note, print_rows, progress, safe
from replaystate.cli.settings import Command
from replaystate.cli.store_options import administer, store_options
from replaystate.cli.token import permission_option
from replaystate_storage import Mode, Permission, PolicyChanges, StoreSettings

MIB = 2**20


class Amount(click.ParamType[Any]):
    """A whole number of some unit, or a word that stands for None."""

    name = "number"

    def __init__(self, unit: int | timedelta, most: int, word: str | None = None) -> None:
        self._unit, self._most, self._word = unit, most, word

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = str(value).strip().lower()
        if text == self._word:
            return None
        if not (text.isdecimal() and len(text) < 20 and 1 <= int(text) <= self._most):
            alternative = f", or `{self._word}`" if self._word else ""
            self.fail(f"give a whole number from 1 to {self._most}{alternative}", param, ctx)
        return int(text) * self._unit


_POLICY_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    click.option(
        "--mode",
        type=click.Choice(Mode, case_sensitive=False),
        help="In observe mode Prepare changes nothing. A new tenant has enforce.",
    ),
    click.option(
        "--retention-days",
        "retention",
        type=Amount(timedelta(days=1), 36_500, "none"),
        help="Erase threads after so many idle days, or never with `none`. A new tenant has 30.",
    ),
    click.option(
        "--max-calls",
        "max_calls_in_flight",
        type=Amount(1, 10**9, "default"),
        help="Calls in flight on each replica, or `default` for the replica's own setting.",
    ),
    click.option(
        "--max-in-flight-mib",
        "max_bytes_in_flight",
        type=Amount(MIB, 2**40, "default"),
        help="Request bytes in flight on each replica, or `default`.",
    ),
    click.option(
        "--max-stored-mib",
        "max_stored_bytes",
        type=Amount(MIB, 2**40),
        help="Bytes stored. A new tenant has 102400 (100 GiB).",
    ),
)


def policy_options(command: Command) -> Command:
    for option in reversed(_POLICY_OPTIONS):
        command = option(command)
    return command


@click.group()
def tenant() -> None:
    """Manage tenants. A change reaches every replica within two seconds."""


@tenant.command()
@click.argument("name", type=str.strip)
@permission_option(default=tuple(Permission))
@policy_options
@store_options
def create(
    store: StoreSettings, name: str, permissions: tuple[Permission, ...], **policy: object
) -> None:
    """Create a tenant, and print its first token and nothing else."""
    given = _given(policy)
    token = administer(
        store, lambda admin: admin.tenants.create(name, permissions, **given), create=True
    )
    click.echo(token)


@tenant.command("list")
@json_option
@store_options
def list_tenants(store: StoreSettings, as_json: bool) -> None:
    """List tenants, with their settings and stored bytes."""
    rows = [
        {
            "name": each.name,
            "mode": each.policy.mode,
            "retention_days": each.policy.retention and each.policy.retention.days,
            "stored_bytes": Size(each.stored_bytes),
            "max_stored_bytes": Size(each.policy.max_stored_bytes),
            "max_calls": each.policy.max_calls_in_flight,
            "max_in_flight_bytes": (size := each.policy.max_bytes_in_flight) and Size(size),
            "created_at": each.created_at,
        }
        for each in administer(store, lambda admin: admin.tenants.list())
    ]
    print_rows(rows, as_json, empty="There are no tenants.")


@tenant.command()
@click.argument("name", type=str.strip)
@policy_options
@store_options
def update(store: StoreSettings, name: str, **policy: object) -> None:
    """Change a tenant's mode, retention or limits."""
    if not (given := _given(policy)):
        raise click.UsageError("give at least one setting to change")
    administer(store, lambda admin: admin.tenants.update(name, **given))
    note(f"Updated tenant {name}.")


@tenant.command()
@click.argument("name", type=str.strip)
@click.option("--yes", is_flag=True, help="Do not ask.")
@store_options
def delete(store: StoreSettings, name: str, yes: bool) -> None:
    """Delete a tenant with its key, tokens and threads."""
    if not yes:
        click.confirm(f"Erase tenant {safe(name)} and all its threads?", abort=True, err=True)
    with progress("Erasing threads") as report:
        administer(store, lambda admin: admin.tenants.delete(name, report))
    note(f"Deleted tenant {name}. Earlier backups still hold its data.")


def _given(policy: dict[str, object]) -> PolicyChanges:
    """None is a value for some settings, so ask which were typed."""
    source = click.get_current_context().get_parameter_source
    typed = {k: v for k, v in policy.items() if source(k) is click.ParameterSource.COMMANDLINE}
    return cast(PolicyChanges, typed)
