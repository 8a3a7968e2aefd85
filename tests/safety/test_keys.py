"""Root keys and backups, by the commands that an operator runs."""

import json

from tests.safety.conversation import Conversation, new_answer
from tests.safety.load import Load
from tests.safety.support import admin, sized, two_replicas
from tests.support.admin_cli import AdminCli
from tests.support.conversations import CLAUDE
from tests.support.postgres import running_postgres
from tests.support.service import Service, free_addresses, run_cli


def test_every_stage_of_a_rotation_under_load_reads_every_earlier_one(database_url, report):
    with two_replicas(database_url) as replicas:
        one, written = replicas[0], []

        def read_all_and_write():
            """A new token makes each replica unwrap the tenant's secret again."""
            load.advance(sized(quick=2, soak=30))
            for tenant, conversation, receipt in written:
                conversation.token = admin(one)("token", "create", tenant)
                for replica in replicas:
                    conversation.check(replica)
                conversation.capture(one, new_answer(), receipt)
            tenant = f"stage-{len(written)}"
            conversation = Conversation(CLAUDE, admin(one)("tenant", "create", tenant)).run(one, 2)
            written.append((tenant, conversation, conversation.check(one).receipt))

        tokens = [one.token, one.create_tenant("second")]
        with Load(replicas, tokens, agents=sized(quick=2, soak=6)) as load:
            for _ in range(sized(quick=1, soak=3)):
                read_all_and_write()
                (old,) = (key["id"] for key in json.loads(one.cli("keys", "list", "--json")))
                new = one.cli("keys", "add")
                read_all_and_write()
                one.cli("keys", "promote", new)
                read_all_and_write()
                assert run_cli("keys", "retire", old, *one.store_args).returncode == 1
                for command in (["rewrap"], ["verify", "--records"], ["retire", old]):
                    one.cli("keys", *command)
                    read_all_and_write()

        (one.data_dir / "keyring.retired").unlink()
        assert [key["id"] for key in admin(one).json("keys", "list")] == [new]
        with one.replica() as cold:
            load.check_all(cold)
            for _, conversation, _ in written:
                conversation.check(cold)
    report(stages=len(written), **load.counts)


def test_a_start_with_the_wrong_root_key_is_refused(pair, tmp_path):
    url, keyring = pair[0].database_url, tmp_path / "keyring"
    (needed,) = (key["id"] for key in admin(pair[0]).json("keys", "list"))
    run_cli("keys", "add", "--keyring-file", keyring)
    wrong = keyring.read_text()
    listen, metrics_listen = free_addresses(2)
    addresses = ["--listen", listen, "--metrics-listen", metrics_listen]
    done = run_cli("serve", "--database-url", url, "--keyring-file", keyring, *addresses)
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "root key" in message and needed in message
    assert keyring.read_text() == wrong
    Conversation(CLAUDE).run(pair[0], 2).check(pair[1])


def test_a_dump_opens_whole_on_another_server(postgres, database_url):
    with Service(database_url=database_url) as first:
        with Load([first], [first.token, admin(first)("tenant", "create", "second")]) as load:
            load.advance(sized(quick=30, soak=300))
        dump = postgres.dump(database_url)
        stored = admin(first).json("keys", "verify", "--records")
        first.stop()

        with running_postgres() as elsewhere:
            url = elsewhere.create_database()
            elsewhere.restore(url, dump)
            with Service("--keyring-file", first.data_dir / "keyring", database_url=url) as second:
                load.check_all(second)
            assert AdminCli(url, first.data_dir).json("keys", "verify", "--records") == stored
