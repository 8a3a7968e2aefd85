"""The built-in profiles and an operator's, which give each target its issuer, scope and needs."""

from functools import lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, NamedTuple

from replaystate.replay.errors import ProfileError
from replaystate.replay.profiles.file import ANY_ACCOUNT, Selector, read_profile_file
from replaystate.replay.profiles.profile import Profile
from replaystate.replay.profiles.rejections import Rejection
from replaystate.replay.targets import Origin, Target
from replaystate.wires import WIRES
from replaystate.wires.errors import BadInput
from replaystate.wires.spellings import api_root, model_name, split_url

_CACHED_TARGETS = 4096


class Resolved(NamedTuple):
    """An origin as today's profiles see it, so that an operator's changes cover stored turns."""

    origin: Origin
    profile: Profile
    issuer: tuple[str, str] | int
    scope: str


class ProfileBook:
    def __init__(self, operator_file: Path | None = None) -> None:
        self.rejections: list[Rejection] = []
        self._entries: list[Selector] = []
        self._groups: dict[tuple[str, str], int] = {}
        self.resolve = lru_cache(_CACHED_TARGETS)(self._resolve)
        self.locate = lru_cache(_CACHED_TARGETS)(self._locate)
        for name in ("profiles.toml", "rejections.toml"):
            self._add(files(__package__) / name)
        if operator_file:
            self._add(operator_file)

    def _locate(self, target: Target) -> Resolved:
        if target.wire not in WIRES:
            raise BadInput("target.wire", "must be set")
        endpoint, account = self._endpoint(target.url), target.account.strip()
        return self.resolve(Origin(target.wire, endpoint, account, model_name(target.model)))

    def _resolve(self, origin: Origin) -> Resolved:
        profile = self._profile(origin.wire, origin.endpoint.partition("/")[0], origin.model)
        issuer = (origin.endpoint, origin.account)
        group = self._groups.get(issuer, self._groups.get((origin.endpoint, ANY_ACCOUNT)))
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

    def _add(self, path: Traversable) -> None:
        document = read_profile_file(path)
        self._entries += document.profile
        self.rejections[:0] = document.rejection
        for number, group in enumerate(document.same_issuer):
            for member in group.members:
                issuer = (self._endpoint(member.url), member.account.strip())
                if self._groups.setdefault(issuer, number) != number:
                    place = f"at `$.same_issuer[{number}]`"
                    raise ProfileError(f"{path}: {issuer[0]} is in an earlier group - {place}")
