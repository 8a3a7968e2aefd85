"""The storage page's set-up and backup, on a Postgres of their own, since they name its roles."""

import json
from contextlib import closing

from replaystate_client import Client
from tests.docs.pages import blocks
from tests.docs.shell import Shell
from tests.rpc.samples import CALLING
from tests.support.conversations import OPENAI
from tests.support.postgres import PASSWORD, LocalPostgres, sql
from tests.support.service import encode, free_addresses

PAGE = "docs/storage.md"


def test_two_roles_then_a_backup_and_a_restore(tmp_path):
    (roles,), (_, set_up, serve, back_up) = blocks(PAGE, "sql"), blocks(PAGE, "sh")
    address, metrics = free_addresses(2)
    with closing(LocalPostgres()) as postgres:
        for statement in roles.replace("...", PASSWORD).splitlines():
            sql(postgres.url(), statement)
        sql(postgres.url(), "CREATE DATABASE restored OWNER replaystate_owner")
        shell = Shell(
            tmp_path,
            OWNER_URL=postgres.url("replaystate", "replaystate_owner"),
            SERVICE_URL=postgres.url("replaystate", "replaystate_service"),
            NEW_OWNER_URL=postgres.url("restored", "replaystate_owner"),
            REPLAYSTATE_LISTEN=address,
            REPLAYSTATE_METRICS_LISTEN=metrics,
        )
        token = shell(set_up).split()[-1]
        (exports,) = [line for line in set_up.splitlines() if line.startswith("export ")]

        with shell.running(f"{exports}\n{serve}") as line, Client(address, token=token) as client:
            assert json.loads(line)["event"] == "serving"
            target = {name: getattr(OPENAI.target, name) for name in ("wire", "url", "model")}
            client.capture("thread", target, encode(OPENAI.response(CALLING)))

        assert "1 record(s): 0 problem(s)" in shell(back_up)
