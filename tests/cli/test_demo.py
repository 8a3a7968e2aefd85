import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.service import COMMAND, run_cli

ROOT = Path(__file__).parents[2]
STORY = [
    "DeepSeek  400 The `reasoning_text` in the thinking mode must be passed back",
    "answer 1: reasoning restored",
    "DeepSeek  200 Yes, take one.",
    "answer 1: reasoning demoted (issuer_mismatch)",
    "answer 2: reasoning demoted (issuer_mismatch)",
    "OpenAI    200 Yes, boots too.",
    "answer 1: reasoning restored",
    "answer 2: reasoning restored",
    "answer 3: reasoning demoted (issuer_mismatch)",
    "DeepSeek  200 No, leave them.",
]


@pytest.fixture
def scratch():
    """A directory that any user can reach, as the system's temporary one is."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def assert_tells_the_story(done):
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(".*".join(map(re.escape, STORY)), done.stdout, re.DOTALL), done.stdout


def assert_nothing_is_left(directory):
    assert list(directory.iterdir()) == []
    commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert [command for command in commands if str(directory) in command] == []


def test_the_demo_ignores_the_users_settings_and_leaves_nothing(scratch):
    settings = {"REPLAYSTATE_DATABASE_URL": "not a URL", "REPLAYSTATE_LOG_FORMAT": "text"}
    home = {"TMPDIR": str(scratch), "HOME": str(scratch)}
    assert_tells_the_story(run_cli("demo", env=settings | home, cwd=scratch))
    assert_nothing_is_left(scratch)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_leaves_nothing(scratch, signal_number):
    environment = os.environ | {"TMPDIR": str(scratch)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "demo"], env=environment, text=True, **pipes) as demo:
        next(line for line in demo.stdout if line.startswith("1."))
        demo.send_signal(signal_number)
        assert "Traceback" not in demo.communicate()[1]
    assert_nothing_is_left(scratch)


def run(*command, **options):
    subprocess.run(command, check=True, **options)


def wheel(source, pip):
    run(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", source / "dist", source)
    [built] = (source / "dist").iterdir()
    return built.rename(source.parent / built.name).as_uri()


def git_url(source, pip):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "-m."]:
        run("git", *arguments, cwd=source)
    return f"git+file://localhost{source}"


@pytest.mark.toolchain
@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_demo_runs_from_a_plain_pip_install(scratch, package):
    source, programs, temporary = scratch / "source", scratch / "venv/bin", scratch / "tmp"
    for name in "service", "storage":
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "venv", programs.parent)
    requirement = f"replaystate[embedded] @ {package(source, programs / 'pip')}"
    run(programs / "pip", "install", "--quiet", "--no-compile", requirement)
    shutil.rmtree(source)
    temporary.mkdir()
    temporary.chmod(0o1777)

    # A user namespace gives root an ordinary user who can still reach this Python.
    ordinary = ["unshare", "--map-user=nobody", "--map-group=65534"]
    for launcher in [[], ordinary] if os.geteuid() == 0 else [[]]:
        done = subprocess.run(
            [*launcher, programs / "replaystate", "demo"],
            env={"PATH": os.defpath, "TMPDIR": str(temporary)},
            cwd=temporary,
            capture_output=True,
            text=True,
        )
        assert_tells_the_story(done)
        assert_nothing_is_left(temporary)
