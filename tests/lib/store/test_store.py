import os
import time

import pandas as pd
import pytest
import torch

from lib.errors import InputError
from lib.store import entries as store
from lib.store.entries import Missing, Store
from lib.support import digests


def test_values_come_back_as_they_went_in(tmp_path):
    frame = pd.DataFrame(
        {"token": ["NA", "01"], "n": [1, 2], "x": [0.5, None], "ok": [True, False]}
    )
    tensor = torch.arange(6.0).view(2, 3).T.half()
    Store(tmp_path).write("kind", "key", {"frame": frame, "tensor": [tensor, tensor], "dict": None})
    found = Store(tmp_path).read("kind", "key")
    pd.testing.assert_frame_equal(found["frame"], frame)
    torch.testing.assert_close(found["tensor"], [tensor, tensor])
    assert found["dict"] is None


@pytest.mark.parametrize("file", ["manifest.json", "values.json", "tensors.safetensors"])
@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
def test_a_damaged_entry_is_computed_again(tmp_path, file, damage):
    entries = Store(tmp_path)
    entries.write("kind", "key", {"x": torch.zeros(100), "n": 1234})
    path = entries.root / "kind" / "key" / file
    data = bytearray(path.read_bytes())
    data[-4] ^= 1
    path.unlink() if damage == "delete" else path.write_bytes(
        data if damage == "flip" else data[:9]
    )
    assert entries.recall("kind", "key", lambda: "fresh") == "fresh"


def test_a_failed_write_publishes_nothing(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(store, "save_file", full_disk)
    entries = Store(tmp_path)
    with pytest.raises(OSError):
        entries.write("kind", "key", 1)
    with pytest.raises(Missing):
        entries.read("kind", "key")
    assert not list((entries.root / "incoming").iterdir())


def test_an_entry_from_a_newer_release_is_left_alone(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", store.FORMAT + 1)
        Store(tmp_path).write("kind", "key", 1)
    with pytest.raises(InputError, match="newer"):
        Store(tmp_path).read("kind", "key")
    assert Store(tmp_path).has("kind", "key")


def test_a_remembered_digest_is_dropped_when_the_file_changes(tmp_path, monkeypatch, empty_store):
    monkeypatch.setattr(digests, "_WORTH_REMEMBERING", 0)
    monkeypatch.setattr(digests, "_SETTLED", -1)
    path = tmp_path / "weights"
    path.write_text("aaaa")
    before, status = digests.file_digest(path), path.stat()
    assert len(list((empty_store / "digests").iterdir())) == 1
    time.sleep(0.05)
    path.write_text("bbbb")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as `cp -p` would
    assert digests.file_digest(path) != before


def test_a_sweep_removes_what_the_dead_left_and_spares_the_living(tmp_path):
    entries = Store(tmp_path)
    (entries.root / "incoming" / ("a" * 32)).mkdir()
    (entries.root / "incoming" / ("b" * 32 + ".lock")).touch()
    with entries.scratch() as living:
        entries.sweep()
        assert {path.stem for path in living.parent.iterdir()} == {living.name}
        assert living.is_dir()
