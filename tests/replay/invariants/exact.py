"""JSON in which every value keeps its spelling, and values that careless code would change."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Literal:
    """A number, as it is written."""

    text: str


NUMBERS = ["1.0", "1e400", "-0", "-0.0", "0.10", "1E+2", "9007199254740993", "7" * 40, "3"]
STRINGS = ["plain", "a\0b", "\ud800", "x\udfffy", "naïve 漢字 🙂", '"\\/\n', "\u2028]},"]


def awkward(rng, depth=2):
    match rng.randrange(5 if depth else 3):
        case 0:
            return Literal(rng.choice(NUMBERS))
        case 1:
            return rng.choice(STRINGS)
        case 2:
            return rng.choice([None, True, False, "", [], {}])
        case 3:
            return [awkward(rng, depth - 1) for _ in range(2)]
    return {rng.choice(STRINGS): awkward(rng, depth - 1) for _ in range(2)}


def parse(data):
    return json.loads(data, parse_int=Literal, parse_float=Literal)


def spell(value, *, spacing="tight", escape=False, sort=False):
    """`spacing` is "tight", "spaced" or "pretty"."""
    colon = ":" if spacing == "tight" else ": "

    def write(node, depth):
        if isinstance(node, Literal):
            return node.text
        if isinstance(node, dict):
            keys = sorted(node) if sort else node
            members = [write(key, 0) + colon + write(node[key], depth + 1) for key in keys]
            return enclose("{", members, "}", depth)
        if isinstance(node, list):
            return enclose("[", [write(child, depth + 1) for child in node], "]", depth)
        return json.dumps(node, ensure_ascii=escape)

    def enclose(opening, members, closing, depth):
        if spacing != "pretty" or not members:
            return opening + ("," if spacing == "tight" else ", ").join(members) + closing
        line = "\r\n" + "  " * depth
        return opening + ",".join(f"{line}  {member}" for member in members) + line + closing

    return write(value, 0).encode(errors="backslashreplace").decode()


def dump(value, **layout):
    return spell(value, **layout).encode()
