"""`replaystate diff`."""

import difflib
from collections.abc import Iterator

import click

from replaystate.cli.connection import Connection, connection_options
from replaystate.cli.outcomes import action_and_reason
from replaystate.cli.output import json_option, note, print_json, print_rows, safe
from replaystate.cli.text_files import PATH, open_text
from replaystate.v1 import replaystate_pb2 as pb
from replaystate.wires import WIRES
from replaystate.wires.exact_json import Json, dump, parse
from replaystate.wires.pretty import pretty
from replaystate.wires.redact import redact
from replaystate.wires.state import REDACTED

# The values of these keys say what an item is, and hold no reasoning.
_STRUCTURE = frozenset({"type", "role", "id", "call_id", "tool_call_id", "format", "include"})
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_MAX_LINE = 160


@click.command()
@click.argument("thread")
@click.argument("file", type=PATH)
@click.option("--url", required=True, help="The provider's base URL, or the request's URL.")
@click.option("--wire", required=True, type=click.Choice(list(WIRES), case_sensitive=False))
@click.option("--account", default="", help="The label of the credential's owner.")
@click.option("--model", default="", help="Needed if neither the URL nor the request names one.")
@click.option("--strict", is_flag=True, help="Strip uncaptured state, as a strict hook does.")
@click.option("--never-demote", is_flag=True, help="Drop reasoning that cannot be restored.")
@click.option("--show-reasoning", is_flag=True, help="Show readable reasoning, not its length.")
@json_option
@connection_options
def diff(
    thread: str,
    file: str,
    url: str,
    wire: str,
    account: str,
    model: str,
    strict: bool,
    never_demote: bool,
    show_reasoning: bool,
    as_json: bool,
    connection: Connection,
) -> None:
    """Show what Prepare would change in the request body saved in FILE, and why.

    Asks the running service for a dry run, which no metric counts. Opaque state is never shown.
    """
    with open_text(file) as text:
        body = text.read().encode(errors="surrogateescape")
    request = pb.PrepareRequest(
        thread_id=thread,
        target=pb.Target(
            wire=pb.Wire.Value(f"WIRE_{wire.upper()}"), url=url, account=account, model=model
        ),
        request=body,
        keep_unknown_state=not strict,
        never_demote=never_demote,
        dry_run=True,
    )
    with connection.channel() as channel:
        prepared: pb.PrepareResponse = connection.call(channel, "Prepare", request)
        tenant = connection.check_token(channel).tenant
    rows = sorted(_rows(prepared), key=lambda row: row["item"])
    lines = list(_changed_lines(body, prepared.request, show_reasoning))
    if as_json:
        print_json({"outcomes": rows, "diff": lines})
        return
    print_rows(rows, False, empty="No turn has state, and nothing needs a repair.")
    if all(outcome.reason == pb.REASON_UNKNOWN_STATE for outcome in prepared.outcomes):
        note(f"Tenant {tenant} holds no state for these turns. Check the thread id and the token.")
    if lines:
        click.echo()
    for line in lines:
        shown = line if len(line) <= _MAX_LINE else f"{line[:_MAX_LINE]}..."
        click.secho(safe(shown), fg=_COLOURS.get(line[0]))


def _rows(prepared: pb.PrepareResponse) -> Iterator[dict[str, Json]]:
    for outcome in prepared.outcomes:
        action, reason = action_and_reason(outcome)
        yield {"item": outcome.item_index, "action": action, "why": reason}
    for repair in prepared.repairs:
        kind = pb.RepairKind.Name(repair.kind).removeprefix("REPAIR_KIND_").lower()
        yield {"item": repair.item_index, "action": "repaired", "why": kind}


def _changed_lines(given: bytes, prepared: bytes, show_reasoning: bool) -> Iterator[str]:
    sides = [parse(redact(body), "") for body in (given, prepared)]
    if not show_reasoning:
        # Prepare adds and removes nothing but state, so text that both sides hold is safe to show.
        public = set(_strings(sides[0])).intersection(_strings(sides[1])) | {REDACTED}
        sides = [_masked(side, public) for side in sides]
    before, after = (pretty(dump(_in_key_order(side))).split("\n") for side in sides)
    return difflib.unified_diff(before, after, "saved", "prepared", lineterm="")


def _in_key_order(value: Json) -> Json:
    """Restored state has the provider's order of keys, which is no change worth showing."""
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_in_key_order(child) for child in value]
    return value


def _strings(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)


def _masked(value: Json, public: set[str]) -> Json:
    if isinstance(value, dict):
        return {k: v if k in _STRUCTURE else _masked(v, public) for k, v in value.items()}
    if isinstance(value, list):
        return [_masked(child, public) for child in value]
    if isinstance(value, str) and value.strip() and value not in public:
        return f"[{len(value)} characters]"
    return value
