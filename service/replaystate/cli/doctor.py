"""`replaystate doctor`."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

import click
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from replaystate.cli.connection import Connection, connection_options
from replaystate.cli.output import json_option, print_rows
from replaystate.cli.service_options import profiles_option, tls_options
from replaystate.cli.store_options import administer, database_options
from replaystate.replay import ProfileBook, ProfileError
from replaystate.rpc.addresses import StartupError
from replaystate.rpc.tls import TlsFiles
from replaystate_storage import SchemaError, StorageError, StoreSettings, migrate

_RENEWAL_WARNING = timedelta(days=14)
_HEALTH_SECONDS = 5

Status = Literal["ok", "warning", "failed", "skipped"]
Finding = tuple[Status, str]


class Row(NamedTuple):
    check: str
    status: Status
    detail: str


@click.command()
@json_option
@connection_options
@database_options
@tls_options
@profiles_option
def doctor(
    as_json: bool,
    connection: Connection,
    store: StoreSettings,
    tls: TlsFiles | None,
    profiles: Path | None,
) -> None:
    """Check the database, migrations, keys, profiles, TLS, the running service and a token.

    Give it the settings that `serve` has. It changes nothing, and exits with 1 if a check fails.
    """
    rows = [
        *_check_store(replace(store, data_dir=connection.data_dir)),
        _run("profiles", lambda: _check_profiles(profiles)),
        _run("tls", lambda: _check_tls(tls)),
        service := _run("service", lambda: _check_service(connection)),
        _run("token", lambda: _check_token(connection), needs=service),
    ]
    print_rows([row._asdict() for row in rows], as_json)
    if any(row.status == "failed" for row in rows):
        raise SystemExit(1)


def _run(name: str, check: Callable[[], Finding], needs: Row | None = None) -> Row:
    if needs and needs.status != "ok":
        return Row(name, "skipped", f"needs the {needs.check} check")
    try:
        return Row(name, *check())
    except (click.ClickException, StartupError, ProfileError) as error:
        return Row(name, "failed", str(error))


def _check_store(store: StoreSettings) -> Iterator[Row]:
    database = Row("database", "ok", "answers" if store.database_url else f"in {store.directory}")
    try:
        schema = asyncio.run(migrate(store, dry_run=True))
    except SchemaError as error:
        migrations = Row("migrations", "failed", str(error))
    except StorageError as error:
        database = Row("database", "failed", str(error))
        migrations = Row("migrations", "skipped", "needs the database check")
    else:
        migrations = Row("migrations", "ok", f"schema version {schema.before}")
        if schema.before < schema.after:
            pending = f"{migrations.detail}; `replaystate migrate` brings it to {schema.after}"
            migrations = Row("migrations", "failed", pending)
    yield from (database, migrations, _run("keys", lambda: _check_keys(store), needs=migrations))


def _check_keys(store: StoreSettings) -> Finding:
    keys = administer(store, lambda admin: admin.keys.list())
    if behind := sum(key.tenants for key in keys if not key.is_primary):
        return "warning", f"{behind} tenant(s) use an older key; run `replaystate keys rewrap`"
    return "ok", "the keyring holds every key in use"


def _check_profiles(path: Path | None) -> Finding:
    ProfileBook(path)
    return "ok", f"{path} is valid" if path else "only the built-in ones"


def _check_tls(tls: TlsFiles | None) -> Finding:
    if tls is None:
        return "skipped", "no --tls-cert"
    expiry = tls.check(tls.read())
    left = expiry - datetime.now(UTC)
    if left <= timedelta():
        return "failed", f"the certificate expired on {expiry:%Y-%m-%d}"
    status: Status = "warning" if left < _RENEWAL_WARNING else "ok"
    return status, f"the certificate expires on {expiry:%Y-%m-%d}"


def _check_service(connection: Connection) -> Finding:
    with connection.channel() as channel:
        check = HealthStub(channel).Check  # type: ignore[attr-defined]
        health = check(HealthCheckRequest(), timeout=_HEALTH_SECONDS)
    if health.status != HealthCheckResponse.SERVING:
        return "failed", f"{connection.address} is not ready: it drains, or cannot reach Postgres"
    return "ok", f"{connection.address} is serving"


def _check_token(connection: Connection) -> Finding:
    if not connection.has_token:
        return "skipped", "no --token or --token-file"
    with connection.channel() as channel:
        grant = connection.check_token(channel)
    mode = "observe" if grant.observe else "enforce"
    return "ok", f"tenant {grant.tenant}, in {mode} mode; may {', '.join(grant.permissions)}"
