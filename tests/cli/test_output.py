import json
from datetime import datetime

from replaystate.cli.output import Size, print_rows, progress, safe

HOSTILE = "\x1b[2J\x9b\u202e\n\ud800[red]:smile:"
ROW = {
    "some_name": HOSTILE,
    "size": Size(1536),
    "at": datetime.fromisoformat("2027-01-02T05:04:05+02:00"),
    "none": None,
    "long": "x" * 300,
}


def test_text_cannot_steer_the_terminal():
    assert safe(HOSTILE) == r"\x1b[2J\x9b\u202e\n\ud800[red]:smile:"
    assert safe("naïve 日本語") == "naïve 日本語"


def test_a_piped_table_has_one_line_to_a_row(capsys):
    print_rows([ROW], as_json=False)
    heading, row = capsys.readouterr().out.splitlines()
    assert heading.startswith("SOME NAME")
    assert row.split() == [safe(HOSTILE), "1.5", "KiB", "2027-01-02T03:04:05Z", "-", "x" * 300]


def test_a_narrow_terminal_folds_no_cell(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    print_rows([ROW], as_json=False)
    assert ROW["long"] in capsys.readouterr().out


def test_json_keeps_exact_values(capsys):
    print_rows([ROW], as_json=True)
    printed = capsys.readouterr().out
    assert printed.isascii()
    assert json.loads(printed) == [ROW | {"at": "2027-01-02T03:04:05Z"}]


def test_progress_off_a_terminal_is_ten_lines_on_stderr(capsys):
    with progress("Working") as report:
        for done in range(1, 1001):
            report(done, 1000)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert printed.err.splitlines() == [f"Working: {n}00 of 1000" for n in range(1, 11)]
