"""A memory's folder: finding its file, and replacing it without undoing what another run wrote."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path

from .database import MEMORY_FILE, DamagedMemoryError, Database
from .people import stored_opt_outs
from .version1 import VERSION_1_FILE, read_version_1

Folder = str | PathLike[str]


def is_saved_memory(folder: Folder) -> bool:
    """Whether `folder` holds a memory of any version."""
    return _has_content(Path(folder, MEMORY_FILE)) or Path(folder, VERSION_1_FILE).is_file()


def open_saved(folder: Folder) -> Database:
    """The memory in `folder`. One of version 1 is converted into a temporary file, and stays as it is."""
    if _has_content(path := Path(folder, MEMORY_FILE)):
        return Database.open(path)
    if not is_saved_memory(folder):
        raise FileNotFoundError(f"There is no {path}. Name a folder written by `mpdrg index`.")
    return read_version_1(Path(folder, VERSION_1_FILE))


@contextmanager
def replacing(folder: Folder) -> Iterator[tuple[Database, Database | None]]:
    """Lock the folder's file, or make it for its owner alone. Gives that file, and any memory that is there now."""
    path, old_path = Path(folder, MEMORY_FILE), Path(folder, VERSION_1_FILE)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        target, present = _locked(path, old_path)
    except DamagedMemoryError:
        warnings.warn(
            f"The memory in {folder} was damaged, so its opt-outs are lost, and its choice of pseudonyms. "
            "Give --exclude_speaker and --pseudonyms again if it had them.",
            stacklevel=2,
        )
        path.unlink()
        target, present = _locked(path)
    with closing(target):
        yield target, present
    old_path.unlink(missing_ok=True)  # it holds text that may have been withdrawn since


def _locked(path: Path, old_path: Path | None = None) -> tuple[Database, Database | None]:
    if not path.exists():
        path.touch(mode=0o600)
    is_new = not _has_content(path)
    target = Database(path)
    try:
        target.lock()
        if target.value("PRAGMA user_version") or not is_new:
            target.check()
            with target.reading():
                stored_opt_outs(target)  # they, at least, must be readable
            return target, target
        return target, read_version_1(old_path) if old_path and old_path.is_file() else None
    except BaseException:
        target.close()
        raise


def _has_content(path: Path) -> bool:
    """A first save that failed leaves an empty file."""
    return path.is_file() and path.stat().st_size > 0
