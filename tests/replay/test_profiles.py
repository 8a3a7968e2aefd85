"""An operator's profile file, and the manual's account of it."""

import json
import re
from pathlib import Path

import pytest

from replaystate.replay import ProfileBook, ProfileError, Target
from replaystate.replay.profiles.profile import LEARNABLE, Profile
from replaystate.wires import WIRES
from tests.support.service import Service, outcomes, run_cli, target

MANUAL = (Path(__file__).parents[2] / "docs/providers.md").read_text()


def book_of(tmp_path, content):
    path = tmp_path / "profiles.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ProfileBook(path)


def test_an_entry_overrides_only_what_it_names(tmp_path):
    text = '[[profile]]\nhosts = ["https://API.DeepSeek.com/v1/"]\ndemote = false\n'
    book = book_of(tmp_path, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    profile = book.locate(Target("openai_chat", "api.deepseek.com", "", "deepseek-chat")).profile
    assert (profile.demote, profile.placeholder, profile.provider) == (False, True, "deepseek")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[profile]\n", "line 1, column"),
        ('[[profiles]]\nmodels = ["m"]', "unknown field `profiles`"),
        ('[[profile]]\nmodels = ["m"]\ndemoat = true', r"`demoat` - at `\$.profile\[0\]`"),
        ('[[profile]]\nmodels = "m"', r"`array`, got `str` - at `\$.profile\[0\].models`"),
        ('[[profile]]\nmodels = ["m"]\nbinding = "yes"', r"'yes' - at `\$.profile\[0\].binding`"),
        ("[[profile]]\ndemote = false", r"which targets are meant - at `\$.profile\[0\]`"),
        ('[[profile]]\nwires = ["chat"]', "Unknown wire `chat`"),
        ('[[profile]]\nmodels = ["m"]\nrejects = ["thoughts"]', "Unknown shape `thoughts`"),
        ('[[same_issuer]]\nmembers = [{ url = "a.test" }]', "at least two members"),
        ('[[same_issuer]]\nmembers = [{ url = "a.test" }, { url = "" }]', "must be a URL"),
        (
            '[[same_issuer]]\nmembers = [{ url = "a.test" }, { url = "b.test" }]\n' * 2,
            r"a.test is in an earlier group - at `\$.same_issuer\[1\]`",
        ),
        ('[[rejection]]\nname = "x"\nphrases = [""]', r"length >= 4 - at `\$.rejection\[0\]"),
        ('[[rejection]]\nname = "x"\nphrases = ["stale"]\nrepairs = ["y"]', "Unknown repair `y`"),
        ("[[profile]]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_cause(tmp_path, text, message):
    with pytest.raises(ProfileError, match=f"profiles.toml: .*{message}"):
        book_of(tmp_path, text)


def test_a_mistake_stops_start_up(tmp_path):
    path = tmp_path / "profiles.toml"
    path.write_text('[[profile]]\nmodels = ["m"]\nsentinal = true')
    done = run_cli("serve", "--data-dir", tmp_path / "data", "--profiles", path)
    assert done.returncode != 0
    assert "`sentinal` - at `$.profile[0]`" in done.stderr


def test_the_manuals_examples_cover_turns_that_are_already_stored(tmp_path):
    path = tmp_path / "profiles.toml"
    path.write_text("\n".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)))
    direct = target("anthropic_messages", "https://api.anthropic.com", "claude-opus-5", "prod")
    proxied = target("anthropic_messages", "https://llm.example.com/anthropic", "claude-opus-5")
    haiku = target("anthropic_messages", "https://api.anthropic.com", "claude-haiku-4-5", "prod")
    in_house = target("openai_chat", "https://llm.example.com/v1", "house-reasoner-2")
    text = {"type": "text", "text": "Hello."}
    thinking = {"type": "thinking", "thinking": "Greet.", "signature": "c2lnbmVk"}
    request = {
        "messages": [
            {"role": "user", "content": "Hi."},
            {"role": "assistant", "content": [text]},
            {"role": "user", "content": "Go on."},
        ]
    }

    def observed(service):
        prepared = [service.prepare("t", to, request) for to in (proxied, haiku)]
        assistant = json.loads(service.prepare("u", in_house, request).request)["messages"][1]
        receipt = service.prepare("t", direct, request).receipt
        rejection = service.recover("t", direct, receipt, 400, b"This State is too old.").rejection
        return [*map(outcomes, prepared), assistant.get("reasoning_content"), rejection]

    with Service() as service:
        service.capture("t", direct, {"content": [thinking, text]})
        assert observed(service) == [
            [("dropped", "issuer_mismatch")],
            [("restored", None)],
            None,
            "",
        ]
        service.args += ["--profiles", str(path)]
        service.restart()
        assert observed(service) == [
            [("restored", None)],
            [("dropped", "scope_mismatch")],
            " ",
            "stale_state",
        ]


def test_the_manual_names_every_field_and_shape():
    shapes = {shape for wire in WIRES.values() for shape in wire.shapes}
    assert {*Profile.__struct_fields__, *shapes, *LEARNABLE} <= set(re.findall(r"`(\w+)`", MANUAL))
