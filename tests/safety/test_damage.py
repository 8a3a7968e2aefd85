"""Rows are changed behind the service's back, and read by a replica that has not cached them."""

import random

import pytest

from replaystate.v1 import replaystate_pb2 as pb
from tests.safety.conversation import Conversation, look_alike, new_answer
from tests.safety.support import newest_thread, refused, sized
from tests.support.conversations import CLAUDE, EACH_WIRE, OPENAI
from tests.support.postgres import sql
from tests.support.service import encode, wait_until

THREAD = "tenant_id = $1 AND thread = $2"
SECOND = f"{THREAD} AND sequence = 2"
CHANGES = {
    "flipped": "set_bit(blob, 400, 1 - get_bit(blob, 400))",
    "cut": "substring(blob FOR length(blob) - 1)",
    "emptied": "''",
    "extended": "blob || 'x'",
    "relabelled": "set_byte(blob, 0, 2)",
}


def damage(replica, thread, change="flipped"):
    update = f"UPDATE replaystate.records SET blob = {CHANGES[change]} WHERE {SECOND}"
    sql(replica.database_url, update, *thread)


def data_loss():
    return refused("DATA_LOSS", "CORRUPT_STATE")


class Scene:
    """A thread of three turns, whose second a test damages, and neighbours with equal carriers."""

    def __init__(self, pair, new_tenant, provider=CLAUDE):
        self.writer, self.reader = pair
        self.tenant, token = new_tenant()
        self.victim = Conversation(provider, token).run(self.writer, 3)
        self.rows = {"turn": newest_thread(self.writer, self.tenant)}
        self._neighbours = []
        self._add_neighbour("thread", self.tenant, token, None)
        self._add_neighbour("tenant", *new_tenant(), self.victim.thread_id)

    def _add_neighbour(self, kind, tenant, token, thread_id):
        neighbour = Conversation(self.victim.provider, token, thread_id)
        for each in self.victim.answers:
            neighbour.step(self.writer, look_alike(each))
        self._neighbours.append(neighbour)
        self.rows[kind] = newest_thread(self.writer, tenant)

    def move(self, columns, source):
        move = f"""
            UPDATE replaystate.records SET ({columns}) = (
                SELECT {columns} FROM replaystate.records
                WHERE tenant_id = $3 AND thread = $4 AND sequence = $5
            ) WHERE {SECOND}"""
        sequence = 1 if source == "turn" else 2
        sql(self.writer.database_url, move, *self.rows["turn"], *self.rows[source], sequence)

    def check_loss(self):
        reader, victim = self.reader, self.victim
        damaged_before = reader.metric("replaystate_damaged_records_total")
        inline = encode(victim.provider.request(*victim.history))
        with data_loss():
            victim.prepare(reader)
        with data_loss():
            victim.send(reader, inline, keep_unknown_state=True)
        with data_loss():
            victim.route(reader)
        assert reader.metric("replaystate_errors_total", tenant=self.tenant, code="data_loss") == 3
        wait_until(lambda: reader.metric("replaystate_damaged_records_total") > damaged_before)
        for neighbour in self._neighbours:
            neighbour.check(reader)

    def check_the_rest_works(self):
        reader, victim = self.reader, self.victim
        assert reader.inspect(victim.thread_id, token=victim.token).damaged_records == 1
        del victim.history[3:5]
        victim.run(reader, 2).check(reader)


@pytest.mark.parametrize(
    ("provider", "change"), list(zip(EACH_WIRE, CHANGES, strict=True)), ids=str
)
def test_an_altered_blob_fails_only_requests_that_need_it(pair, new_tenant, provider, change):
    scene = Scene(pair, new_tenant, provider)
    damage(scene.writer, scene.rows["turn"], change)
    scene.check_loss()
    scene.check_the_rest_works()


@pytest.mark.parametrize("source", ["turn", "thread", "tenant"])
def test_a_moved_blob_fails_only_requests_that_need_it(pair, new_tenant, source):
    scene = Scene(pair, new_tenant)
    scene.move("blob", source)
    scene.check_loss()
    scene.check_the_rest_works()


@pytest.mark.parametrize("source", ["turn", "thread", "tenant", None])
def test_a_replaced_or_removed_row_fails_only_its_thread(pair, new_tenant, source):
    scene = Scene(pair, new_tenant)
    if source:
        scene.move("blob, lookup, version, stored_at", source)
    else:
        remove = f"DELETE FROM replaystate.records WHERE {SECOND}"
        sql(scene.writer.database_url, remove, *scene.rows["turn"])
    scene.check_loss()


@pytest.mark.parametrize("source", ["thread", "tenant"])
def test_a_thread_moved_with_its_key_does_not_open_but_can_be_deleted(pair, new_tenant, source):
    scene = Scene(pair, new_tenant)
    for table, columns in (("records", "blob, identity, lookup"), ("threads", "wrapped_key")):
        same_turn = "AND sequence = target.sequence" if table == "records" else ""
        move = f"""
            UPDATE replaystate.{table} target SET ({columns}) = (
                SELECT {columns} FROM replaystate.{table}
                WHERE tenant_id = $3 AND thread = $4 {same_turn}
            ) WHERE {THREAD}"""
        sql(scene.writer.database_url, move, *scene.rows["turn"], *scene.rows[source])
    scene.check_loss()
    scene.victim.delete(scene.reader)
    scene.victim.check_forgotten(scene.reader)


def test_a_damaged_turn_is_not_given_its_look_alikes_state(pair, new_tenant):
    (writer, reader), (tenant, token) = pair, new_tenant()
    conversation = Conversation(CLAUDE, token)
    for _ in range(2):
        conversation.step(writer, new_answer("Done."))
    damage(writer, newest_thread(writer, tenant))
    with data_loss():
        conversation.prepare(reader)
    with data_loss():
        conversation.send(reader, CLAUDE.request("Go on.", conversation.answers[1].bare, "Go on."))
    del conversation.history[3:]
    conversation.check(reader)


def test_a_damaged_cure_does_not_let_rejected_state_through(pair, new_tenant):
    (writer, reader), (tenant, token) = pair, new_tenant()
    conversation = Conversation(CLAUDE, token).run(writer, 1)
    receipt = conversation.check(writer).receipt
    assert conversation.recover(writer, receipt).verdict == pb.VERDICT_RETRY
    damage(writer, newest_thread(writer, tenant))
    with data_loss():
        conversation.prepare(reader)


def test_a_damaged_compaction_is_not_sent_to_another_issuer(pair, new_tenant):
    (writer, reader), (tenant, token) = pair, new_tenant()
    conversation = Conversation(OPENAI, token).run(writer, 1)
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": new_answer().blob}
    writer.capture(conversation.thread_id, OPENAI.target, OPENAI.envelope([item]), token=token)
    damage(writer, newest_thread(writer, tenant))
    conversation.check(reader)
    conversation.provider, conversation.history = OPENAI.but(account="other"), [item, "Go on."]
    with data_loss():
        conversation.prepare(reader)


def test_any_flipped_bit_is_noticed(pair, new_tenant):
    (writer, reader), (tenant, token), chance = pair, new_tenant(), random.Random(0)
    for _ in range(sized(quick=10, soak=300)):
        conversation = Conversation(chance.choice(EACH_WIRE), token).run(writer, 2)
        column = chance.choice(["blob", "blob", "identity", "lookup"])
        bit = f"$3 % (8 * length({column}))"
        flip = f"""
            UPDATE replaystate.records
            SET {column} = set_bit({column}, {bit}, 1 - get_bit({column}, {bit})) WHERE {SECOND}"""
        sql(writer.database_url, flip, *newest_thread(writer, tenant), chance.randrange(1 << 30))
        with data_loss():
            conversation.prepare(reader)
        if column != "lookup":
            del conversation.history[3:]
            conversation.check(reader)
