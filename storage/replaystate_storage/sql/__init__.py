"""The SQL in this directory. In a query file, a line `-- name: NAME` starts each statement."""

import re
from importlib.resources import files

_FILES = files(__name__)


def _queries(file_name: str) -> dict[str, str]:
    _, *parts = re.split(r"^-- name: (\w+)\n", (_FILES / file_name).read_text(), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


SQL = {
    name: statement
    for file_name in ("admin.sql", "schema.sql", "service.sql", "threads.sql")
    for name, statement in _queries(file_name).items()
}

MIGRATIONS = {
    int(file.name.partition("_")[0]): file.read_text()
    for file in sorted((_FILES / "migrations").iterdir(), key=lambda file: file.name)
}
