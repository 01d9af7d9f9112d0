"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "w", *, overwrite: bool = True) -> Iterator[IO[Any]]:
    """Open a file beside `path` that takes its place only when the block ends without an error. Text is UTF-8."""
    target = Path(path)
    text_options: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    if target.is_char_device() or target.is_fifo():
        # Such as /dev/null, which must be written to and never replaced.
        with open(target, mode, **text_options) as file:
            yield file
        return
    if not overwrite and target.exists():
        raise FileExistsError(f"{target} already exists. Choose another name, or pass --overwrite to replace it.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with open(draft, mode, **text_options) as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
