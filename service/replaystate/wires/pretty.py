"""Indents compact JSON. `json` would round its numbers, and msgspec refuse a lone surrogate."""

import re

JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKENS = re.compile(JSON_STRING + r"|\{\}|\[\]|[][{},:]")


def pretty(compact: bytes) -> str:
    depth = 0

    def spaced(match: re.Match[str]) -> str:
        nonlocal depth
        match token := match[0]:
            case "{" | "[" | ",":
                depth += token != ","
                return f"{token}\n{'  ' * depth}"
            case "}" | "]":
                depth -= 1
                return f"\n{'  ' * depth}{token}"
            case ":":
                return ": "
        return token

    return _TOKENS.sub(spaced, compact.decode())
