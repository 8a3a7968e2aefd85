import base64
import stat

import pytest

from replaystate_storage import ConfigurationError, FileKeyring, WrongKeyError

KEY = base64.b64encode(bytes(range(32))).decode()


async def load(path, content):
    keyring = FileKeyring(path)
    keyring.path.write_bytes(content)
    await keyring.reload()
    return keyring


@pytest.mark.parametrize(
    "content",
    [
        KEY.encode(),
        f"\ufeff# production\r\n\r\n  {KEY}  # first\r\n".encode(),
        f"{KEY}\r\n".encode("utf-16"),
        f"{KEY}\n{KEY}\n".encode(),
    ],
)
async def test_a_keyring_reads_the_same_however_it_was_saved(tmp_path, content):
    clean = await load(tmp_path / "clean", f"{KEY}\n".encode())
    assert (await load(tmp_path / "saved", content)).key_ids == clean.key_ids


@pytest.mark.parametrize("line", [KEY[:-4], KEY + "AAAA", f"é{KEY}"])
async def test_a_bad_line_is_named_and_not_quoted(tmp_path, line):
    with pytest.raises(ConfigurationError, match="line 2") as caught:
        await load(tmp_path / "keyring", f"{KEY}\n{line}\n".encode())
    assert KEY[:12] not in str(caught.value)


async def test_a_failed_reload_keeps_the_keys(tmp_path):
    keyring = await load(tmp_path / "keyring", KEY.encode())
    (key_id,) = keyring.key_ids
    wrapped = await keyring.wrap(key_id, b"secret", b"context")
    keyring.path.write_text("")
    with pytest.raises(ConfigurationError, match="holds no key"):
        await keyring.reload()
    assert await keyring.unwrap(key_id, wrapped, b"context") == b"secret"


async def test_an_unknown_key_is_looked_for_in_the_file(tmp_path):
    keyring = await load(tmp_path / "keyring", KEY.encode())
    added = FileKeyring(keyring.path).add()
    assert await keyring.unwrap(added, await keyring.wrap(added, b"s", b""), b"") == b"s"
    with pytest.raises(WrongKeyError):
        await keyring.wrap("0" * 16, b"s", b"")


def test_a_new_keyring_is_private_and_an_old_one_keeps_its_mode(tmp_path):
    keyring = FileKeyring(tmp_path / "new" / "keyring")
    keyring.add()
    assert stat.S_IMODE(keyring.path.stat().st_mode) == 0o600
    keyring.path.chmod(0o640)
    keyring.add()
    assert stat.S_IMODE(keyring.path.stat().st_mode) == 0o640
    assert [path.name for path in keyring.path.parent.iterdir()] == ["keyring"]
