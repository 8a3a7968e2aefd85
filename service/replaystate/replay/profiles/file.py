"""Reads a file of profiles, issuers and rejections. A mistake is refused with its place."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib.resources.abc import Traversable
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from replaystate.replay.errors import ProfileError
from replaystate.replay.profiles.profile import LEARNABLE, Profile
from replaystate.replay.profiles.rejections import Rejection
from replaystate.wires import WIRES
from replaystate.wires.errors import BadInput
from replaystate.wires.spellings import model_name, split_url

ANY_ACCOUNT = "*"


class Selector(msgspec.Struct, forbid_unknown_fields=True):
    hosts: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    wires: tuple[str, ...] = ()

    def selects(self, wire: str, host: str, model: str) -> bool:
        names = ((self.wires, wire), (self.models, model))
        hosts = (host, host.rpartition(":")[0] or host)
        on_host = any(fnmatchcase(name, glob) for name in hosts for glob in self.hosts)
        return (on_host or not self.hosts) and all(
            not globs or any(fnmatchcase(name, glob) for glob in globs) for globs, name in names
        )

    def settings(self) -> dict[str, Any]:
        given = ((name, getattr(self, name)) for name in Profile.__struct_fields__)
        return {name: value for name, value in given if value is not UNSET}


_Entry = msgspec.defstruct(
    "Entry",
    [(field.name, field.type | UnsetType, UNSET) for field in msgspec.structs.fields(Profile)],
    bases=(Selector,),
)


class _Member(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    account: str = ""


class _SameIssuer(msgspec.Struct, forbid_unknown_fields=True):
    members: tuple[_Member, ...]


class ProfileFile(msgspec.Struct, forbid_unknown_fields=True):
    profile: tuple[_Entry, ...] = ()  # type: ignore[valid-type]
    same_issuer: tuple[_SameIssuer, ...] = ()
    rejection: tuple[Rejection, ...] = ()


def read_profile_file(path: Traversable) -> ProfileFile:
    try:
        document = msgspec.toml.decode(path.read_text("utf-8-sig"), type=ProfileFile)
    except OSError as error:
        raise ProfileError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ProfileError(f"{path}: cannot be read: it is not UTF-8") from None
    except msgspec.DecodeError as error:
        raise ProfileError(f"{path}: {error}") from None
    checks: dict[str, Any] = {
        "profile": _entry_mistakes,
        "same_issuer": _group_mistakes,
        "rejection": _rejection_mistakes,
    }
    for table, mistakes in checks.items():
        for number, entry in enumerate(getattr(document, table)):
            for problem in mistakes(entry):
                raise ProfileError(f"{path}: {problem} - at `$.{table}[{number}]`")
    entries: tuple[Selector, ...] = document.profile
    for entry in entries:
        entry.hosts = tuple(split_url(h)[0] if "/" in h else h.strip().lower() for h in entry.hosts)
        entry.models = tuple(map(model_name, entry.models))
    return document


def _entry_mistakes(entry: Selector) -> Iterator[str]:
    if not (entry.hosts or entry.models or entry.wires):
        yield "Expected `hosts`, `models` or `wires`, to say which targets are meant"
    for wire in entry.wires:
        if wire not in WIRES:
            yield f"Unknown wire `{wire}`; the wires are {', '.join(WIRES)}"
    yield from _url_mistakes([host for host in entry.hosts if "/" in host])
    settings = entry.settings()
    known = sorted({shape for wire in WIRES.values() for shape in wire.shapes})
    for shape in (*(settings.get("reads") or ()), *settings.get("rejects", ())):
        if shape not in known:
            yield f"Unknown shape `{shape}`; the shapes are {', '.join(known)}"
    if "whole_host" in settings and (entry.models or entry.wires):
        yield "`whole_host` belongs in an entry that selects by `hosts` alone"
    if settings.get("scope") == "":
        yield "`scope` must not be empty"


def _group_mistakes(group: _SameIssuer) -> Iterator[str]:
    if len(group.members) < 2 and all(member.account != ANY_ACCOUNT for member in group.members):
        yield "Expected at least two members"
    yield from _url_mistakes([member.url for member in group.members])


def _rejection_mistakes(rejection: Rejection) -> Iterator[str]:
    for name in rejection.repairs:
        if name not in LEARNABLE:
            yield f"Unknown repair `{name}`; the repairs are {', '.join(LEARNABLE)}"


def _url_mistakes(urls: list[str]) -> Iterator[str]:
    for url in urls:
        try:
            split_url(url)
        except BadInput as error:
            yield f"`{url}` {error.problem}"
