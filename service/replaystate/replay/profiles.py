"""What each target needs, as data. `profiles.toml` holds the providers; operators add theirs."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from replaystate.replay.errors import ProfileError
from replaystate.replay.targets import Origin, Target, api_root, model_name, split_url
from replaystate.wires import WIRES
from replaystate.wires.errors import BadInput

_CACHED_TARGETS = 4096
_ANY_ACCOUNT = "*"


class Profile(msgspec.Struct, frozen=True):
    """The defaults are those of an unknown target. `docs/providers.md` explains each field."""

    provider: str = "unknown"
    family: str = ""
    scope: str = "{model}"
    whole_host: bool = False
    demote: bool = True
    replays: bool = True
    needs_blob: bool = False
    binding: Literal["none", "recorded", "checked"] = "none"
    reads: tuple[str, ...] | None = None
    formats: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()
    omit_copies: bool = False
    placeholder: bool = False
    sentinel: bool = False
    sentinel_in_details: bool = False
    signs_every_part: bool = False
    item_ids: Literal["free", "paired", "absent"] = "free"
    request_ciphertext: Literal["never", "when_storing", "always"] = "never"


class _Selector(msgspec.Struct, forbid_unknown_fields=True):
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
    bases=(_Selector,),
)


class _Member(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    account: str = ""


class _SameIssuer(msgspec.Struct, forbid_unknown_fields=True):
    members: tuple[_Member, ...]


class _File(msgspec.Struct, forbid_unknown_fields=True):
    profile: tuple[_Entry, ...] = ()  # type: ignore[valid-type]
    same_issuer: tuple[_SameIssuer, ...] = ()


class Resolved(NamedTuple):
    """An origin as today's profiles see it, so that an operator's changes cover stored turns."""

    origin: Origin
    profile: Profile
    issuer: tuple[str, str] | int
    scope: str


class ProfileBook:
    def __init__(self, operator_file: Path | None = None) -> None:
        self._entries: list[_Selector] = []
        self._groups: dict[tuple[str, str], int] = {}
        self.resolve = lru_cache(_CACHED_TARGETS)(self._resolve)
        self.locate = lru_cache(_CACHED_TARGETS)(self._locate)
        self._add("profiles.toml", files(__package__).joinpath("profiles.toml").read_text("utf-8"))
        if operator_file:
            try:
                text = operator_file.read_text("utf-8-sig")
            except (OSError, UnicodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
                raise ProfileError(f"{operator_file}: cannot be read: {cause}") from None
            self._add(str(operator_file), text)

    def _locate(self, target: Target) -> Resolved:
        if target.wire not in WIRES:
            raise BadInput("target.wire", "must be set")
        endpoint, account = self._endpoint(target.url), target.account.strip()
        return self.resolve(Origin(target.wire, endpoint, account, model_name(target.model)))

    def _resolve(self, origin: Origin) -> Resolved:
        profile = self._profile(origin.wire, origin.endpoint.partition("/")[0], origin.model)
        issuer = (origin.endpoint, origin.account)
        group = self._groups.get(issuer, self._groups.get((origin.endpoint, _ANY_ACCOUNT)))
        scope = f"{origin.wire}/{profile.scope.replace('{model}', origin.model)}"
        return Resolved(origin, profile, issuer if group is None else group, scope)

    def _endpoint(self, url: str) -> str:
        host, path = split_url(url)
        return host if self._profile("", host, "").whole_host else host + api_root(path)

    def _profile(self, wire: str, host: str, model: str) -> Profile:
        settings: dict[str, Any] = {}
        for entry in self._entries:
            if entry.selects(wire, host, model):
                settings |= entry.settings()
        return Profile(**settings)

    def _add(self, name: str, text: str) -> None:
        try:
            document = msgspec.toml.decode(text, type=_File)
        except msgspec.DecodeError as error:
            raise ProfileError(f"{name}: {error}") from None
        entries: tuple[_Selector, ...] = document.profile
        for number, entry in enumerate(entries):
            for problem in _mistakes(entry):
                raise ProfileError(f"{name}: {problem} - at `$.profile[{number}]`")
            entry.hosts = tuple(
                split_url(h)[0] if "/" in h else h.strip().lower() for h in entry.hosts
            )
            entry.models = tuple(map(model_name, entry.models))
            self._entries.append(entry)
        for number, group in enumerate(document.same_issuer):
            place = f"at `$.same_issuer[{number}]`"
            if len(group.members) < 2 and all(m.account != _ANY_ACCOUNT for m in group.members):
                raise ProfileError(f"{name}: Expected at least two members - {place}")
            for member in group.members:
                try:
                    issuer = (self._endpoint(member.url), member.account.strip())
                except BadInput as error:
                    raise ProfileError(f"{name}: `url` {error.problem} - {place}") from None
                if self._groups.setdefault(issuer, number) != number:
                    raise ProfileError(f"{name}: {issuer[0]} is in an earlier group - {place}")


def _mistakes(entry: _Selector) -> Iterator[str]:
    if not (entry.hosts or entry.models or entry.wires):
        yield "Expected `hosts`, `models` or `wires`, to say which targets are meant"
    for wire in entry.wires:
        if wire not in WIRES:
            yield f"Unknown wire `{wire}`; the wires are {', '.join(WIRES)}"
    for host in entry.hosts:
        try:
            split_url(host if "/" in host else "host")
        except BadInput:
            yield f"`{host}` is neither a host nor a URL"
    settings = entry.settings()
    known = sorted({shape for wire in WIRES.values() for shape in wire.shapes})
    for shape in (*(settings.get("reads") or ()), *settings.get("rejects", ())):
        if shape not in known:
            yield f"Unknown shape `{shape}`; the shapes are {', '.join(known)}"
    if "whole_host" in settings and (entry.models or entry.wires):
        yield "`whole_host` belongs in an entry that selects by `hosts` alone"
    if settings.get("scope") == "":
        yield "`scope` must not be empty"
