"""Writing a file so that a failure leaves the old one whole."""

import errno
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from boltons.fileutils import atomic_save

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "w", *, overwrite: bool = True) -> Iterator[IO[Any]]:
    """Open a draft beside `path` that takes its place only when the block ends without an error.

    `mode` is `w` for UTF-8 text, or `wb`. Missing folders are made, and a symbolic link is followed. Without
    `overwrite`, a file that appears meanwhile is kept too.
    """
    name, target = os.fspath(path), Path(os.path.realpath(path))
    if os.path.isdir(name) or name.endswith(os.sep):
        raise IsADirectoryError(f"{name} is a folder. Name a file to write.")
    # Such as /dev/null or a pipe, which must be written to and never replaced.
    is_device = os.path.exists(name) and not os.path.isfile(name)
    draft = target.with_name(f".mpdrg-{uuid.uuid4().hex[:8]}.tmp")

    def check_name_is_free() -> None:
        if not overwrite and target.is_file():
            raise FileExistsError(f"{name} already exists. Choose another name, or pass --overwrite to replace it.")

    check_name_is_free()
    try:
        with suppress(FileExistsError):  # where a file is in the folder's way, opening the draft says so more clearly
            target.parent.mkdir(parents=True, exist_ok=True)
        with open(name, "wb") if is_device else atomic_save(str(target), part_file=draft.name) as stored:
            file = stored if "b" in mode else io.TextIOWrapper(stored, encoding="utf-8", newline="")
            yield file
            file.flush()
            check_name_is_free()
    except OSError as error:
        if error.errno in NO_ROOM or error.filename == str(draft):
            raise OSError(error.errno, f"Cannot write {name}: {error.strerror}") from error
        raise
    finally:
        with suppress(OSError):  # boltons leaves the draft when the disk is full
            draft.unlink()
