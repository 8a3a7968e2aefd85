import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUNS = 10_000


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["split", "assemble"])
def test_atheris_finds_no_fault(name):
    command = [ROOT / ".tools/fuzz/bin/python", "-m", "tests.fuzz.guided", name]
    flags = [f"-runs={RUNS}", "-seed=1", "-verbosity=0"]
    done = subprocess.run([*command, *flags], cwd=ROOT, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert f"number_of_executed_units: {RUNS}" in done.stderr
