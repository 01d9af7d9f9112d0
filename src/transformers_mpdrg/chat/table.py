"""Rows to a memory-mapped `datasets.Dataset`, and back.

Tables live in a temporary folder that goes when the process ends, so none is ever stale and none piles up.
"""

import atexit
import hashlib
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset, Features, List, Value
from datasets.table import MemoryMappedTable
from filelock import FileLock

CHAT_FEATURES = Features(
    {
        "conversation": Value("string"),
        "id": Value("string"),
        "speaker": Value("string"),
        "speaker_name": Value("string"),
        "text": Value("string"),
        "time": Value("float64"),
        "kind": Value("string"),
        "reply_to": List(Value("string")),
        "reply_source": Value("string"),
        "reply_confidence": Value("float64"),
        "thread": Value("string"),
        "is_target": Value("bool"),
    }
)
_BATCH_ROWS = 2000
_FOLDER_PREFIX = "mpdrg-tables-"


def table_from_rows(rows: Iterable[Mapping[str, Any]], features: Features = CHAT_FEATURES) -> Dataset:
    """Stream rows into a memory-mapped data set. Its fingerprint depends only on the rows and the features."""
    folder, schema, remaining = _table_folder(), features.arrow_schema, iter(rows)
    folder.mkdir(mode=0o700, exist_ok=True)
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        with pa.OSFile(str(draft), "wb") as sink, pa.ipc.new_stream(sink, schema) as writer:
            while batch := list(islice(remaining, _BATCH_ROWS)):
                writer.write_table(pa.Table.from_pylist(batch, schema=schema))
        with open(draft, "rb") as file:
            fingerprint = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        path = folder / f"{fingerprint}.arrow"
        if not path.exists():
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return Dataset(MemoryMappedTable.from_file(str(path)), fingerprint=fingerprint)


def iter_rows(dataset: Dataset) -> Iterator[dict[str, Any]]:
    """The rows as plain dicts, read in batches, whatever output format the data set has."""
    for batch in dataset.with_format("arrow").iter(batch_size=_BATCH_ROWS):
        yield from batch.to_pylist()


@cache
def _table_folder() -> Path:
    _remove_abandoned_folders()
    folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))
    lock = FileLock(folder / "in-use", thread_local=False)
    with suppress(OSError, NotImplementedError):
        lock.acquire(timeout=0)
    atexit.register(_remove_own_folder, folder, lock, os.getpid())
    return folder


def _remove_own_folder(folder: Path, lock: FileLock, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned_folders() -> None:
    """A killed process leaves its folder behind, but lets go of the lock in it."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*"):
        with suppress(OSError, NotImplementedError):
            # The day's grace covers a folder that another machine of a cluster is using.
            if not folder.is_symlink() and time.time() - folder.stat().st_mtime > 86_400:
                with FileLock(folder / "in-use", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
