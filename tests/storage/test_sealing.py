import pytest

from replaystate_storage.sealing import BrokenSealError, DerivingKey, SealingKey, new_key

pytestmark = pytest.mark.parametrize("kind", [SealingKey, DerivingKey])


def test_sealing_round_trips_and_never_repeats(kind):
    key = kind(new_key())
    for plaintext in (b"", b"secret"):
        blobs = {key.seal(plaintext, b"context") for _ in range(50)}
        assert len(blobs) == 50
        assert {key.open(blob, b"context") for blob in blobs} == {plaintext}


def test_any_change_to_a_blob_is_refused(kind):
    key = kind(new_key())
    blob = key.seal(b"secret", b"context")
    flipped = [blob[:i] + bytes([blob[i] ^ 1]) + blob[i + 1 :] for i in range(len(blob))]
    cut = [blob[:i] for i in range(len(blob))]
    for changed in [*flipped, *cut, blob + b"\0"]:
        with pytest.raises(BrokenSealError):
            key.open(changed, b"context")


def test_a_blob_needs_its_own_key_and_context(kind):
    key = kind(new_key())
    blob = key.seal(b"secret", b"context")
    with pytest.raises(BrokenSealError):
        key.open(blob, b"other")
    with pytest.raises(BrokenSealError):
        kind(new_key()).open(blob, b"context")
