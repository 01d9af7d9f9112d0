"""Writing a file so that a failure leaves the old one whole. This travels as remote code: standard library only."""

import errno
import io
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import IO, Any

# File names may have 255 bytes, and a character takes up to four.
_NAME_CHARACTERS_IN_DRAFT = 50
_BUFFER_BYTES = 1 << 16


@contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "w", *, overwrite: bool = True) -> Iterator[IO[Any]]:
    """Open a draft beside `path` that takes its place only when the block ends without an error.

    ```python
    with atomic_write("results/scores.json", overwrite=False) as file:
        json.dump(scores, file)
    ```

    Args:
        path: The file to write. Missing folders are made, and a symbolic link is followed. Errors name this path.
        mode: `w` for UTF-8 text, or `wb` for bytes.
        overwrite: Whether to replace a file that is there at the start, or that appears meanwhile.
    """
    name = os.fspath(path)
    if os.path.isdir(name) or name.endswith(os.sep):
        raise IsADirectoryError(f"{name} is a folder. Name a file to write.")
    if os.path.exists(name) and not os.path.isfile(name):
        # Such as /dev/null or a pipe, which must be written to and never replaced.
        with _open(name, mode, shown_as=name) as file:
            yield file
        return
    target = Path(os.path.realpath(name))
    if not overwrite and os.path.exists(target):
        raise _already_exists(name)
    draft = target.with_name(f".{target.name[:_NAME_CHARACTERS_IN_DRAFT]}.{uuid.uuid4().hex[:8]}.tmp")
    with _unwinding_on_sigterm():
        try:
            # Where a file is in the folder's way, opening the draft says so more clearly.
            with _errors_naming(name), suppress(FileExistsError):
                target.parent.mkdir(parents=True, exist_ok=True)
            with _open(draft, mode, shown_as=name) as file:
                with suppress(OSError):  # there is no old file, or this file system has no modes
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                with _errors_naming(name):
                    os.fsync(file.fileno())
            if overwrite:
                with _errors_naming(name):
                    draft.replace(target)
            else:
                _move_unless_taken(draft, target, name)
        finally:
            with suppress(OSError):
                draft.unlink()


class _RawFile(io.FileIO):
    """A file whose errors, such as a full disk, name the path that the user gave and not the draft."""

    def __init__(self, path: str | Path, shown_as: str) -> None:
        self._shown_as = shown_as
        with _errors_naming(shown_as):
            super().__init__(path, "w")

    def write(self, data: Any, /) -> int:
        with _errors_naming(self._shown_as):
            return super().write(data)


def _open(path: str | Path, mode: str, *, shown_as: str) -> IO[Any]:
    file = io.BufferedWriter(_RawFile(path, shown_as), _BUFFER_BYTES)
    return file if "b" in mode else io.TextIOWrapper(file, encoding="utf-8", newline="")


def _move_unless_taken(draft: Path, target: Path, name: str) -> None:
    try:
        # Unlike a rename, a hard link fails if the name is taken.
        os.link(draft, target)
    except OSError:
        if os.path.lexists(target):
            raise _already_exists(name) from None
        with _errors_naming(name):  # this file system has no hard links
            draft.replace(target)


def _already_exists(name: str) -> FileExistsError:
    return FileExistsError(f"{name} already exists. Choose another name, or pass --overwrite to replace it.")


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno or errno.EIO, f"Cannot write {name}: {error.strerror or error}") from error


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """SIGTERM ends Python without running `finally` blocks. Make it an exit, unless the program handles it itself."""

    def leave(number: int, frame: FrameType | None) -> None:
        raise SystemExit(128 + number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        if is_main_thread and signal.getsignal(signal.SIGTERM) is leave:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
