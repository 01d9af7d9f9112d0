"""Keeps prepared examples between runs. They hold chat text, so the folder is its owner's alone."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset
from datasets.fingerprint import Hasher

from ..core.files import atomic_write
from .examples import make_examples

logger = logging.getLogger(__name__)

DAYS_KEPT = 30


def cache_folder() -> Path:
    """Where the examples are kept."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("MPDRG_CACHE") or user_cache / "mpdrg", "examples").expanduser().absolute()


def cached_examples(chat: Dataset, options: Mapping[str, Any]) -> Dataset:
    """`make_examples(chat, **options)`, made once for the same chat, options, parser and code."""
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # which also fails in a folder that somebody else could have filled
        _forget_unused(folder)
    except OSError as error:
        _warn_not_kept(error)
        return make_examples(chat, **options)

    # `load_chat` makes a table's fingerprint from its rows, and `datasets` carries it through a split.
    path = folder / f"{Hasher.hash([chat._fingerprint, dict(options), _code_version()])}.arrow"
    with suppress(OSError, pa.ArrowInvalid):  # there is none, or a damaged one to replace
        examples = Dataset.from_file(str(path))
        os.utime(path)
        logger.info(f"{len(examples):,} examples, as an earlier run left them in {folder}")
        return examples

    examples = make_examples(chat, **options)
    try:
        with open(examples.cache_files[0]["filename"], "rb") as made, atomic_write(path, "wb") as file:
            shutil.copyfileobj(made, file)
        path.chmod(0o600)
    except OSError as error:
        _warn_not_kept(error)
    return examples


def _forget_unused(folder: Path) -> None:
    """Text that has left a chat should not stay here for ever. Nor should the draft of a killed process."""
    for path in (*folder.glob("*.arrow"), *folder.glob(".mpdrg-*.tmp")):
        with suppress(FileNotFoundError):  # another run was first
            if time.time() - path.stat().st_mtime > DAYS_KEPT * 24 * 3600:
                path.unlink()


def _warn_not_kept(error: OSError) -> None:
    logger.warning(f"The examples are not kept for later runs ({error}). Set MPDRG_CACHE to a folder of your own.")


@cache
def _code_version() -> str:
    """A digest of the source, since a clone's code changes while its version number stays."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
