"""Joins the fragments of a stream, in time linear in their number."""

from replaystate.wires.exact_json import Json, Object


class Text(list[str]):
    """A string that is still growing."""


def extend(whole: Object, key: str, fragment: str) -> None:
    current = whole.get(key)
    if type(current) is not Text:
        current = whole[key] = Text([current] if type(current) is str else [])
    current.append(fragment)


def absorb(whole: Object, fragment: Object, growing: frozenset[str]) -> None:
    """Continue the `growing` strings, merge objects, append to lists, and overwrite the rest."""
    for key, value in fragment.items():
        current = whole.get(key)
        if type(value) is str and key in growing:
            extend(whole, key, value)
        elif type(value) is dict:
            if type(current) is not dict:
                current = whole[key] = {}
            absorb(current, value, growing)
        elif type(value) is list and type(current) is list:
            current += value
        elif key not in whole or value not in (None, ""):
            whole[key] = list(value) if type(value) is list else value


def finish(value: Json) -> Json:
    if type(value) is Text:
        text = "".join(value)
        # A fragment can end between the halves of a surrogate pair.
        return text if text.isascii() else _pair_surrogates(text)
    if type(value) is dict:
        return {key: finish(child) for key, child in value.items()}
    return [finish(child) for child in value] if type(value) is list else value


def _pair_surrogates(text: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
