import errno
import os

import pytest

from transformers_mpdrg.core.files import atomic_write


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError, match="--overwrite"), atomic_write(tmp_path / "a", overwrite=False) as file:
        file.write("ours")
        (tmp_path / "a").write_text("theirs")
    with atomic_write(tmp_path / "b", overwrite=False) as file:
        file.write("ours")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "theirs", "b": "ours"}


def test_a_symbolic_link_stays_and_its_target_is_replaced(tmp_path):
    link, target = tmp_path / "link", tmp_path / ("n" * 250)
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_errors_name_the_users_path(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="file/out: Not a"), atomic_write(tmp_path / "file/out"):
        pass
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="/out: No space"), atomic_write(tmp_path / "out"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
