"""Reads the fields of requests into the core's values, and checks them."""

from replaystate import replay
from replaystate.rpc.errors import invalid_field
from replaystate.rpc.limits import require_within
from replaystate.v1 import replaystate_pb2 as pb

_WIRES = {number: name.removeprefix("WIRE_").lower() for name, number in pb.Wire.items() if number}


def read_thread_id(thread_id: str) -> str:
    if not thread_id.strip():
        raise invalid_field("thread_id", "must not be empty")
    require_within("id_length", "thread_id", len(thread_id))
    return thread_id


def read_wire(wire: pb.Wire.ValueType, field: str) -> str:
    if wire not in _WIRES:
        raise invalid_field(field, "must be set to a wire that this version knows")
    return _WIRES[wire]


def read_target(target: pb.Target, field: str = "target") -> replay.Target:
    wire = read_wire(target.wire, f"{field}.wire")
    url, account, model = target.url, target.account, target.model
    require_within("url_length", f"{field}.url", len(url))
    require_within("id_length", f"{field}.account", len(account))
    require_within("id_length", f"{field}.model", len(model))
    return replay.Target(wire, url, account, model)
