"""Reads a YAML recipe, with those that it extends."""

import os
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import InputError

FILE_KEYS = ("train_file", "validation_file", "test_file")


def read_recipe(path: str | os.PathLike[str], _extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The settings of the recipe at `path`, on top of those of the recipe that its `extends` key names.

    Chats and corrections are looked for beside the recipe first, and may hold `$VARIABLES`.
    """
    file = Path(path)
    if file.resolve() in _extended_by:
        raise InputError(f"{file} extends itself. Remove one `extends` from the circle.")
    settings = _read_yaml(file)
    for key in (*FILE_KEYS, "corrections"):
        if value := settings.get(key):
            names = value if isinstance(value, list) else [value]
            settings[key] = [_chat_path(str(name), file.parent) for name in names]
    base = settings.pop("extends", None)
    if not base:
        return settings
    if not isinstance(base, str):
        raise InputError(f"{file}: extends is {base!r}. Name one recipe.")
    return read_recipe(file.parent / base, (*_extended_by, file.resolve())) | settings


def _read_yaml(file: Path) -> dict[str, Any]:
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{file} is not a .yaml recipe. A chat to train on goes after --train_file.")
    try:
        settings = yaml.safe_load(file.read_bytes()) or {}
    except FileNotFoundError:
        raise InputError(f"There is no recipe {file}. Check the path.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} is not a recipe. Write one `name: value` a line.")
    return settings


def _chat_path(name: str, recipe_folder: Path) -> str:
    expanded = os.path.expandvars(name)
    beside = recipe_folder / expanded
    return os.path.normpath(beside) if beside.exists() else expanded
