"""Any part may be killed at any moment."""

import copy
import random
import time
from collections import Counter
from contextlib import ExitStack, contextmanager

import grpc

from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub
from tests.safety.load import Load
from tests.safety.support import admin, check_after_faults, sized, two_replicas
from tests.storage.relay import relay_in_thread
from tests.support.postgres import database_name, sql
from tests.support.service import CHANNEL_OPTIONS


@contextmanager
def through(relay, replica):
    with grpc.insecure_channel(f"127.0.0.1:{relay.port}", CHANNEL_OPTIONS) as channel:
        relayed = copy.copy(replica)
        relayed.stub = ReplayStateServiceStub(channel)
        yield relayed


def test_no_acknowledged_capture_is_lost_or_doubled(postgres, database_url, report):
    # With this setting, only the service's own care makes a commit durable.
    sql(database_url, f"ALTER DATABASE {database_name(database_url)} SET synchronous_commit = off")
    chance, faults = random.Random(0), Counter()
    with ExitStack() as stack:
        to_postgres = stack.enter_context(relay_in_thread(database_url))
        replicas = stack.enter_context(two_replicas(to_postgres.url))
        relays = [stack.enter_context(relay_in_thread(f"//{each.address}")) for each in replicas]
        relayed = [stack.enter_context(each) for each in map(through, relays, replicas)]
        tokens = [replicas[0].token, admin(replicas[0])("tenant", "create", "second")]
        load = Load(relayed, tokens, retried={grpc.StatusCode.UNAVAILABLE})

        def at_a_random_moment(name):
            load.advance()
            time.sleep(chance.uniform(0, 0.05))
            faults[name] += 1

        with load:
            for kill in range(sized(quick=4, soak=50)):
                for relay in (to_postgres, *relays):
                    at_a_random_moment("cuts")
                    relay.cut()
                victim = (replicas[0], postgres, replicas[1], postgres)[kill % 4]
                at_a_random_moment("postgres_kills" if victim is postgres else "replica_kills")
                victim.kill()
                victim.start()
            load.advance()

        assert load.counts["retries"] and load.counts["deletes"]
        records = check_after_faults(load, replicas, database_url)
    report(**faults, **load.counts, records_left=records)
