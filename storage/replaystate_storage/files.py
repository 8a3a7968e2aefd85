"""Files that hold secrets, and file locks."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from replaystate_storage.errors import ConfigurationError


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Report a failure of the file system as a `ConfigurationError`: "cannot `action`: why"."""
    try:
        yield
    except OSError as error:
        raise ConfigurationError(f"cannot {action}: {error.strerror}") from None


def make_private_directory(path: Path) -> None:
    """Make `path` for its owner alone. New parents can be passed by all, whatever the umask."""
    for parent in reversed(path.parents):
        if not parent.exists():
            parent.mkdir(exist_ok=True)
            parent.chmod(0o755)
    path.mkdir(mode=0o700, exist_ok=True)


def write_secret(path: Path, text: str) -> None:
    """Replace `path` atomically and durably. It keeps its owner and mode; a new file is 0600."""
    with explained(f"write {path}"):
        path = path.resolve()
        make_private_directory(path.parent)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                with suppress(FileNotFoundError):
                    old = path.stat()
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                    os.fchmod(descriptor, old.st_mode & 0o777)
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    with _opened_directory(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def locked_directory(path: Path) -> Iterator[None]:
    """Take turns with other processes that edit files in `path`."""
    with _opened_directory(path) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _opened_directory(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
