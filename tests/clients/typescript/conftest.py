import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.clients.driver import NODE, ROOT

PACKAGE = ROOT / "clients/typescript"
SDKS = ("ai", "openai", "zod", "@ai-sdk/", "@anthropic-ai/", "@langchain/")


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """An application outside the checkout, with the package installed from its archive."""
    folder = tmp_path_factory.mktemp("application")
    versions = json.loads((PACKAGE / "package.json").read_text())["devDependencies"]
    wanted = {name: version for name, version in versions.items() if name.startswith(SDKS)}
    (folder / "package.json").write_text(json.dumps({"type": "module", "dependencies": wanted}))
    npm("pack", "--pack-destination", folder, cwd=PACKAGE)
    npm("install", "--prefer-offline", "--ignore-scripts", *folder.glob("*.tgz"), cwd=folder)
    shutil.copytree(folder / "node_modules/replaystate-client/examples", folder / "examples")
    for program in Path(__file__).parent.glob("*.mjs"):
        shutil.copy(program, folder)
    return folder


def npm(*arguments, cwd):
    env = os.environ | {"PATH": f"{NODE.parent}:{os.environ['PATH']}"}
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    subprocess.run(["npm", *arguments, *quiet], cwd=cwd, env=env, check=True)
