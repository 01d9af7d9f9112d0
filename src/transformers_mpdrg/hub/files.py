"""Finding a checkpoint's files, in a folder or on the Hub."""

import os
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
# The adapter that ships with the package.
PRETRAINED, PRETRAINED_BASE = "mpdrg-bart-base", "facebook/bart-base"
PRETRAINED_FOLDER = str(Path(__file__).parents[1] / "models" / "pretrained")


def locate(name_or_path: str | os.PathLike[str]) -> str:
    """A model's folder or its name on the Hub. The shipped adapter's name becomes its folder, unless it names one."""
    name = os.fspath(name_or_path)
    return PRETRAINED_FOLDER if name == PRETRAINED and not os.path.isdir(name) else name


def hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those of `from_pretrained`'s options that say where to find files."""
    return {name: options[name] for name in HUB_OPTIONS if name in options}


def optional_file(name_or_path: str, filename: str, *, unreachable_ok: bool = False, **where: Any) -> str | None:
    """The local path of a checkpoint's file, or None if it has none.

    With `unreachable_ok` it is None too if the Hub is out of reach, or the repository is gated.
    """
    return cached_file(
        name_or_path,
        filename,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=not unreachable_ok,
        _raise_exceptions_for_gated_repo=not unreachable_ok,
        **where,
    )
