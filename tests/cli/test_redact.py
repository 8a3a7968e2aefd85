import gzip
import json
import subprocess

import pytest

from tests.support.admin_cli import AdminCli
from tests.support.conversations import CLAUDE, EACH_WIRE, answer, call
from tests.support.service import COMMAND

ANSWER = answer(1, "Grüße.", call(1))
BODY = CLAUDE.response(ANSWER)


@pytest.fixture
def redact(tmp_path):
    def run(data, status=0):
        (tmp_path / "log").write_bytes(data if isinstance(data, bytes) else data.encode())
        return AdminCli().run("redact", tmp_path / "log", status=status)

    return run


def without_state(text):
    return text.replace(ANSWER.blob, "[redacted]")


@pytest.mark.parametrize("provider", EACH_WIRE, ids=str)
@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",", ":")}])
def test_only_opaque_values_change(redact, provider, layout):
    text = json.dumps(provider.response(ANSWER), ensure_ascii=False, **layout) + "\n"
    assert ANSWER.blob in text
    assert redact(text).stdout == without_state(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_is_read(redact, encoding):
    text = json.dumps(BODY, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    assert json.loads(redact(text.encode(encoding)).stdout) == json.loads(without_state(text))


def test_a_mixed_log_keeps_all_but_the_state(redact):
    compact = json.dumps(BODY, separators=(",", ":"), ensure_ascii=False)
    lines = [
        "[main] starting {\r\n",
        f"data: {compact}\r\n",
        "\n",
        f"12:00 INFO reply={compact} took=3ms\n",
        f"12:01 DEBUG {BODY!r}\n",
        compact[: compact.index(ANSWER.blob) + len(ANSWER.blob)] + '",\n',
        '{"n": 1.0,  "big": 123456789012345678901234567890, "odd": "\\ud800"}\n',
        json.dumps({"message": compact}, separators=(",", ":"), ensure_ascii=False),
    ]
    log = "".join(lines)
    latin = b"caf\xe9\n"
    assert redact(latin + log.encode()).stdout_bytes == latin + without_state(log).encode()


@pytest.mark.parametrize(
    "line",
    [
        "level=info thought_signature=STATE next=1",
        "{Type:reasoning EncryptedContent:STATE}",
        'genai.Part{ThoughtSignature:"STATE"}',
        "{'thought_signatures': ['STATE', 'STATE'], 'a_long_key_that_stays': 1}",
    ],
)
def test_state_is_found_as_loggers_print_it(redact, line):
    assert redact(line.replace("STATE", ANSWER.blob)).stdout == line.replace("STATE", "[redacted]")


@pytest.mark.parametrize("key", ["thought_signature", "redactedContent"])
@pytest.mark.parametrize("raw", [bytes(range(256)), b"\x00'\\" * 9], ids=["all", "one quote"])
def test_state_is_found_as_pythons_sdks_print_it(redact, key, raw):
    line, quote = f"Part({key}={raw!r}, text='Hi')", repr(raw)[-1]
    expected = f"Part({key}=b{quote}[redacted]{quote}, text='Hi')"
    assert redact(line).stdout == expected
    assert json.loads(redact(json.dumps({"message": line})).stdout) == {"message": expected}


def test_a_pretty_value_is_read_whole(redact):
    value = {"thought_signatures": ["short", ANSWER.blob], "image": {"data": "A" * 40}}
    redacted = redact(f"reply: {json.dumps(value, indent=4)}\nnext\n").stdout
    expected = value | {"thought_signatures": ["[redacted]"] * 2}
    assert redacted == f"reply: {json.dumps(expected, indent=2)}\nnext\n"


def test_a_compressed_file_is_refused(redact):
    refused = redact(gzip.compress(json.dumps(BODY).encode()), status=1)
    assert (refused.stdout, "decompress it first" in refused.stderr) == ("", True)


def test_a_line_is_written_before_the_next_arrives():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "redact"], text=True, **pipes) as process:
        print(json.dumps(BODY), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline()) == json.loads(without_state(json.dumps(BODY)))
