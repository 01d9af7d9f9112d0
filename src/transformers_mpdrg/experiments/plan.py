"""Which recipes an experiment has, and in which order they run."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..recipes.files import as_flags, parse_settings, read_recipe
from .published import PUBLISHED

SUFFIXES = (".yaml", ".yml")
# Takes the flags on how to read chats out of a command line: returns them as `load_chat` options, and the rest.
ReaderFlags = Callable[[list[str]], tuple[dict[str, Any], list[str]]]


@dataclass(frozen=True)
class Recipe:
    """One run of an experiment. `flags` are its `mpdrg train` flags, and `settings` the values that they give."""

    name: str
    folder: Path
    flags: list[str]
    settings: dict[str, Any]
    reader_options: dict[str, Any]


def plan(
    paths: Sequence[str | os.PathLike[str]], output_dir: Path, flags: Sequence[str], reader_flags: ReaderFlags
) -> list[Recipe]:
    """The recipes in `paths`, each after the one that it starts from, which is looked for beside it if not named.

    `flags` override every recipe. In a folder, files whose names begin with `_` are only there to be extended.
    """
    files: dict[str, Path] = {}
    for file in _recipe_files(paths):
        if files.setdefault(file.stem, file).resolve() != file.resolve():
            raise InputError(f"{files[file.stem]} and {file} would share the run folder {file.stem}. Rename one.")
    recipes: dict[str, Recipe] = {}

    def add(file: Path, waiting: tuple[str, ...]) -> None:
        if file.stem in waiting:
            raise InputError(f"{file} starts from itself. Remove one `start_from` from the circle.")
        if file.stem not in recipes:
            recipe = _read(file, output_dir / file.stem, flags, reader_flags)
            if first := recipe.settings["start_from"]:
                add(files.get(first) or _beside(file, first), (*waiting, file.stem))
            recipes[file.stem] = recipe

    for file in files.values():
        add(file, ())
    return list(recipes.values())


def _recipe_files(paths: Sequence[str | os.PathLike[str]]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
        elif found := [file for file in path.iterdir() if file.suffix in SUFFIXES and file.name[0] not in "_."]:
            yield from sorted(found, key=lambda file: file.stem)
        else:
            raise InputError(f"{path} holds no recipe. Name .yaml files, or the folder that they are in.")


def _beside(file: Path, name: str) -> Path:
    for suffix in SUFFIXES:
        if (other := file.parent / f"{name}{suffix}").is_file():
            return other
    raise InputError(f"{file} starts from {name}, but there is no {name}.yaml beside it. Name that recipe too.")


def _read(file: Path, folder: Path, overrides: Sequence[str], reader_flags: ReaderFlags) -> Recipe:
    values = read_recipe(file)
    switches = ["--pseudonyms"] if values.pop("pseudonyms", False) else []
    reader_options, flags = reader_flags([*as_flags(values), *switches, *overrides, f"--output_dir={folder}"])
    try:
        settings = parse_settings(flags)
    except ValueError as error:
        raise InputError(f"{file}: {error}") from None
    if not settings["train_file"]:
        raise InputError(f"{file} has no train_file. Give one, or begin its name with _ if it is only to be extended.")
    if settings["max_test_examples"] is not None and settings["max_test_examples"] < 1:
        raise InputError(f"{file}: max_test_examples is {settings['max_test_examples']}. Give at least 1.")
    if settings["published_as"] not in (None, *PUBLISHED):
        raise InputError(f"{file}: the paper has no row {settings['published_as']!r}. It has {'; '.join(PUBLISHED)}.")
    return Recipe(file.stem, folder, flags, settings, reader_options)
