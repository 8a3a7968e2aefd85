"""Writes `stored/VERSION`: data that every later version must open. Run `make stored-fixture`.

A released version's folder is never made again. Its key and tokens protect nothing else.
"""

import base64
import json
import re
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict, ParseDict

from replaystate.v1 import replaystate_pb2 as pb
from tests.safety.conversation import Conversation, look_alike, new_answer
from tests.safety.support import admin
from tests.support import conversations as providers
from tests.support.conversations import CLAUDE, EACH_WIRE, OPENAI
from tests.support.postgres import running_postgres, sql
from tests.support.service import Service, error_info, outcomes

STORED = Path(__file__).parent / "stored"
# Comments, and lines that only some versions of pg_dump write and of psql read.
_UNPORTABLE = re.compile(r"^(--|\\(un)?restrict |SET transaction_timeout |$).*\n", re.MULTILINE)


def result_of(prepared):
    return {
        "request": json.loads(prepared.request),
        "outcomes": [list(each) for each in outcomes(prepared)],
        "repairs": [pb.RepairKind.Name(each.kind) for each in prepared.repairs],
    }


def each_wire(service, token):
    for provider in (*EACH_WIRE, providers.DEEPSEEK, providers.LITELLM_GEMINI):
        conversation = Conversation(provider, token, str(provider))
        for streamed in (False, True):
            reply = new_answer()
            reply = reply.but(
                thought=reply.thought if provider.has_thought else None,
                blob=reply.blob if provider.has_blob else None,
            )
            receipt = conversation.prepare(service).receipt
            conversation.capture(service, reply, receipt, streamed=streamed)
            conversation.add(reply)
        yield f"whole and streamed: {provider}", conversation


def special_cases(service, token):
    equal = Conversation(providers.BINDING_CLAUDE, token, "equal")
    for _ in range(2):
        equal.step(service, new_answer("Done."))
    yield "equal carriers", equal

    edited = Conversation(providers.BINDING_CLAUDE, token, "edited").run(service, 1)
    edited.history[0] = "Begin again."
    yield "state bound to a prefix that changed", edited

    switched = Conversation(providers.GEMINI, token, "switched").run(service, 1)
    switched.provider = providers.GEMINI.but(account="other")
    yield "another issuer", switched

    compacted = Conversation(OPENAI, token, "compacted")
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": new_answer().blob}
    service.capture(compacted.thread_id, OPENAI.target, OPENAI.envelope([item]), token=token)
    compacted.history = [item, "Go on."]
    compacted.capture(service, reply := new_answer(), compacted.prepare(service).receipt)
    compacted.add(reply)
    yield "a compaction", compacted
    compacted.provider = OPENAI.but(account="other")
    yield "a compaction at another issuer", compacted

    marked = Conversation(CLAUDE, token, "marked").run(service, 1)
    assert marked.recover(service, marked.check(service).receipt).verdict == pb.VERDICT_RETRY
    marked.capture(service, reply := new_answer(), marked.prepare(service).receipt)
    marked.add(reply)
    yield "a quarantine, and a turn after it", marked

    taught = Conversation(providers.UNKNOWN_CHAT, token, "taught")
    taught.add(new_answer())
    error = {"error": {"message": "Missing `reasoning_content` field in the assistant message"}}
    assert (
        taught.recover(service, taught.prepare(service).receipt, error).verdict == pb.VERDICT_RETRY
    )
    yield "a learned repair", taught


def neighbours(service, token, other_token):
    first = Conversation(CLAUDE, token, "shared").run(service, 1)
    yield "a thread id in one tenant", first
    second = Conversation(CLAUDE, other_token, "shared")
    second.step(service, look_alike(first.answers[0]))
    yield "the same id and carrier in another", second


def describe(service, name, conversation):
    target = conversation.provider.target
    case = {
        "name": name,
        "token": conversation.token,
        "thread_id": conversation.thread_id,
        "target": MessageToDict(target),
        "request": conversation.request.decode(),
    }
    return case | {"expected": replay(service, case)}


def replay(service, case):
    """What a case's Prepare gives: its result, or the reason that it fails."""
    target = ParseDict(case["target"], pb.Target())
    try:
        request = case["request"].encode()
        return result_of(service.prepare(case["thread_id"], target, request, token=case["token"]))
    except grpc.RpcError as error:
        return {"error": error_info(error).reason}


def with_receipt(service, conversation):
    """A Capture that was still to come when the dump was taken."""
    return {
        "token": conversation.token,
        "thread_id": conversation.thread_id,
        "receipt": base64.b64encode(conversation.check(service).receipt).decode(),
    }


def main():
    with running_postgres() as postgres:
        url = postgres.create_database()
        with Service(database_url=url) as service:
            commands = admin(service)
            # The dump will be opened long after 30 days.
            acme, globex = (
                commands("tenant", "create", name, "--retention-days", "none")
                for name in ("acme", "globex")
            )
            sources = chain(
                each_wire(service, acme),
                special_cases(service, globex),
                neighbours(service, acme, globex),
            )
            cases = [describe(service, *each) for each in sources]

            open_step = with_receipt(service, Conversation(CLAUDE, acme, "open").run(service, 1))
            deleted = Conversation(CLAUDE, globex, "deleted").run(service, 1)
            deleted_step = with_receipt(service, deleted)
            deleted.delete(service)
            cases.append(describe(service, "a tombstone", deleted))

            service.stop()
            sql(url, "UPDATE replaystate.audit_log SET actor = 'test' WHERE actor LIKE '%@%'")
            expected = {
                "verified": commands.json("keys", "verify", "--records"),
                "open_step": open_step,
                "deleted_step": deleted_step,
                "cases": cases,
            }
            folder = STORED / version("replaystate")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "dump.sql").write_text(_UNPORTABLE.sub("", postgres.dump(url)))
            (folder / "test-keyring").write_text((service.data_dir / "keyring").read_text())
            (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
