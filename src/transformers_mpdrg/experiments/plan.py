"""Which recipes an experiment has, and in which order they run."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .published import PUBLISHED

SUFFIXES = (".yaml", ".yml")
# From a recipe's file and the flags over it, to its training settings and its options for `load_chat`.
ReadSettings = Callable[[Path, Sequence[str]], tuple[dict[str, Any], dict[str, Any]]]


@dataclass(frozen=True)
class Recipe:
    """One run of an experiment."""

    name: str  # its file's, without the suffix
    folder: Path  # the run folder
    settings: dict[str, Any]  # every field of `RunOptions` and `EMTrainingArguments`
    reader_options: dict[str, Any]  # for `load_chat`


def plan(
    paths: Sequence[str | os.PathLike[str]], output_dir: Path, flags: Sequence[str], read_settings: ReadSettings
) -> list[Recipe]:
    """The recipes in `paths`, each after the one that it starts from, which is looked for beside it if not named.

    In a folder, files whose names begin with `_` are only there to be extended. `flags` override every recipe.
    """
    files: dict[str, Path] = {}
    for file in _recipe_files(paths):
        namesake = files.setdefault(file.stem, file)
        if namesake.resolve() != file.resolve():
            raise InputError(f"{namesake} and {file} would share the run folder {file.stem}. Rename one.")
    recipes: dict[str, Recipe] = {}

    def add(file: Path, waiting: tuple[str, ...]) -> None:
        if file.stem in waiting:
            raise InputError(f"{file} starts from itself. Remove one `start_from` from the circle.")
        if file.stem in recipes:
            return
        recipe = _read(file, output_dir / file.stem, flags, read_settings)
        if earlier := recipe.settings["start_from"]:
            add(files.get(earlier) or _beside(file, earlier), waiting=(*waiting, file.stem))
        recipes[file.stem] = recipe

    for file in files.values():
        add(file, waiting=())
    return list(recipes.values())


def _recipe_files(paths: Sequence[str | os.PathLike[str]]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        found = [file for file in path.iterdir() if file.suffix in SUFFIXES and not file.name.startswith(("_", "."))]
        if not found:
            raise InputError(f"{path} holds no recipe. Name .yaml files, or the folder that they are in.")
        yield from sorted(found, key=lambda file: file.stem)


def _beside(file: Path, name: str) -> Path:
    for suffix in SUFFIXES:
        if (other := file.parent / f"{name}{suffix}").is_file():
            return other
    raise InputError(f"{file} starts from {name}, but there is no {name}.yaml beside it. Name that recipe too.")


def _read(file: Path, folder: Path, flags: Sequence[str], read_settings: ReadSettings) -> Recipe:
    settings, reader_options = read_settings(file, [*flags, f"--output_dir={folder}"])
    if not settings["train_file"]:
        raise InputError(f"{file} has no train_file. Give one, or begin its name with _ if it is only to be extended.")
    if settings["max_test_examples"] is not None and settings["max_test_examples"] < 1:
        raise InputError(f"{file}: max_test_examples is {settings['max_test_examples']}. Give at least 1.")
    if settings["published_as"] not in (None, *PUBLISHED):
        raise InputError(f"{file}: the paper has no row {settings['published_as']!r}. It has {'; '.join(PUBLISHED)}.")
    return Recipe(file.stem, folder, settings, reader_options)
