"""Seeded damage to JSON values and to bytes."""

import ast
import copy
import re
from pathlib import Path

import replaystate.wires
from tests.fuzz.samples import BLOB, RARE_BLOCKS, RARE_FIELDS
from tests.replay.invariants.exact import Literal, awkward, dump

CANARY = "canary7f3a"
_NUMBERS = ["0", "1", "-1", "2", "1.5", "4294967296", "1e999999999999999999999", "9" * 5000]
_STRINGS = [" ", "\n\n", "<think>", "</think>", "__thought__", "rsfix", "{", '{"a":', "\ud83d"]
_BYTES = [b"\xef\xbb\xbf", b"\xff", b"\xed\xa0\x80", b"\0", b"NaN", b"\\u", b"\xc2\xa0", b"[DONE]"]
_BYTES += [bytes([mark]) for mark in b'{}[],:"\\ \n\x0c-0e.']


def _words():
    """The keys and type names that the wires know, so that the list cannot fall behind."""
    found = set()
    for path in Path(replaystate.wires.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and re.fullmatch(r"[a-z][\w.]+", str(node.value)):
                found.add(str(node.value))
    return sorted(found)


WORDS = _words()


def _places(node):
    """Every container, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


def _stranger(rng, wire):
    match rng.randrange(9):
        case 0:
            return awkward(rng)
        case 1:
            return Literal(rng.choice(_NUMBERS))
        case 2:
            return rng.choice([CANARY, BLOB, f"call_0__thought__{BLOB}", *_STRINGS])
        case 3:
            return rng.choice(WORDS)
        case 4:
            return {rng.choice(WORDS): _stranger(rng, wire)}
        case 5:
            return [_stranger(rng, wire)]
        case 6:
            return rng.choice(RARE_BLOCKS[wire])
        case 7:
            return rng.choice(rng.choice(list(RARE_BLOCKS.values())))
    return rng.choice([None, True, "", [], {}, [None], [[]], [{}]])


def mutated_value(rng, value, wire):
    root = [copy.deepcopy(value)]
    for _ in range(rng.choice([1, 1, 2, 3, 6])):
        places = list(_places(root))
        holder, key = rng.choice(places)
        node, (donor, gene) = holder[key], rng.choice(places)
        graft = copy.deepcopy(rng.choice([_stranger(rng, wire), donor[gene]]))
        match rng.randrange(8):
            case 0 if holder is not root:
                del holder[key]
            case 1 if isinstance(holder, dict):
                holder[rng.choice(WORDS)] = copy.deepcopy(rng.choice([node, graft]))
            case 2 if isinstance(holder, list):
                holder.insert(key, copy.deepcopy(rng.choice([node, *RARE_BLOCKS[wire]])))
            case 3 if isinstance(node, list):
                rng.shuffle(node)
            case 4 if isinstance(node, str):
                at = rng.randint(0, len(node))
                holder[key] = (
                    node[:at] + rng.choice([CANARY, *_STRINGS]) + rng.choice([node[at:], ""])
                )
            case 5 if isinstance(node, dict):
                node |= copy.deepcopy(rng.choice(RARE_BLOCKS[wire]))
            case 6 if isinstance(root[0], dict):
                name = rng.choice(list(RARE_FIELDS))
                root[0][name] = copy.deepcopy(RARE_FIELDS[name])
            case _:
                holder[key] = graft
    return root[0]


def mutated_bytes(rng, data):
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randint(0, len(data))
        head, tail = data[:at], data[at:]
        match rng.randrange(6):
            case 0:
                data = head
            case 1:
                data = head + tail[rng.randint(1, 8) :]
            case 2:
                data = head + rng.randbytes(1) + tail[1:]
            case 3:
                data = head + tail[: rng.randint(1, 80)] + tail
            case 4:
                depth = rng.choice([90, 190, 199, 201, 900, 5000])
                opening, closing = rng.choice([(b"[", b"]"), (b'{"a":', b"}")])
                deep = b'"deep":' + opening * depth + b'"\\ud800"' + closing * depth + b","
                data = head + tail.replace(b'{"', b"{" + deep + b'"', 1)
            case _:
                data = head + rng.choice(_BYTES) + tail
    return data


def mutated_json(rng, value, wire):
    if rng.random() < 0.8:
        return dump(mutated_value(rng, value, wire))
    return mutated_bytes(rng, dump(value))


def mutated_events(rng, events, wire):
    if rng.random() < 0.8:
        events = mutated_value(rng, events, wire)
        payloads = [dump(event) for event in (events if isinstance(events, list) else [events])]
    else:
        payloads = [dump(event) for event in events]
        at = rng.randrange(len(payloads))
        payloads[at] = mutated_bytes(rng, payloads[at])
    return payloads + [b"[DONE]"] * (rng.random() < 0.2)
