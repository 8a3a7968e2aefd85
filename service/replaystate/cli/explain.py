"""`replaystate explain`."""

from datetime import UTC

import click

from replaystate.cli.connection import Connection, connection_options
from replaystate.cli.output import Size, json_option, note, print_json, print_rows
from replaystate.replay import ProfileBook
from replaystate.replay.profiles.rejections import Rejection
from replaystate.v1 import replaystate_pb2 as pb


@click.command()
@click.argument("thread")
@json_option
@connection_options
def explain(thread: str, as_json: bool, connection: Connection) -> None:
    """List THREAD's turns, with their issuers and scopes, and the cures stored for it.

    Asks the running service, with a token that has the `inspect` permission. Shows no state.
    """
    turns: list[dict[str, object]] = []
    with connection.channel() as channel:
        page = pb.InspectThreadResponse(has_more=True)
        while page.has_more:
            request = pb.InspectThreadRequest(thread_id=thread, after=len(turns))
            page = connection.call(channel, "InspectThread", request)
            turns += map(_turn_row, page.turns)
        tenant = connection.check_token(channel).tenant
    cures = [_cure_row(cure) for cure in page.cures]
    if as_json:
        print_json({"turns": turns, "cures": cures, "damaged_records": page.damaged_records})
        return
    empty = f"Tenant {tenant} has no captured turn in that thread. Check the id and the token."
    print_rows(turns, False, empty=empty)
    if cures:
        click.echo()
        print_rows(cures, False)
        known = ProfileBook().rejections
        for advice in dict.fromkeys(filter(None, (_advice(known, cure) for cure in page.cures))):
            click.echo(f"\n{advice}")
    if page.damaged_records:
        note(f"{page.damaged_records} stored record(s) fail to open.")


def _advice(known: list[Rejection], cure: pb.CureSummary) -> str | None:
    """A class of rejection has an entry for each way to cure it."""
    for entry in known:
        gives_it = entry.quarantines if cure.cure == "quarantine" else cure.cure in entry.repairs
        if entry.name == cure.rejection and gives_it:
            return f"{entry.name}: {entry.advice}"
    return None


def _turn_row(turn: pb.TurnSummary) -> dict[str, object]:
    return {
        "turn": turn.number,
        "after": turn.parent or None,
        "captured": turn.captured_at.ToDatetime(UTC),
        "provider": turn.provider,
        **_target_cells(turn.target),
        "scope": turn.scope,
        "opaque": Size(turn.opaque_bytes),
        "readable": turn.reasoning_length,
        "calls": turn.calls,
        "quarantined": turn.quarantined,
    }


def _cure_row(cure: pb.CureSummary) -> dict[str, object]:
    return {
        "cure": cure.cure,
        "rejection": cure.rejection,
        "stored": cure.stored_at.ToDatetime(UTC),
        **_target_cells(cure.target),
    }


def _target_cells(target: pb.Target) -> dict[str, str]:
    return {"issuer": target.url, "account": target.account, "model": target.model}
