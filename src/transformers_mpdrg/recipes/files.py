"""Reads a run's settings from a YAML recipe and from flags."""

import difflib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import torch
import yaml
from transformers import HfArgumentParser

from ..core.errors import InputError
from ..em.arguments import EMTrainingArguments
from ..em.options import RunOptions

FILE_KEYS = ("train_file", "validation_file", "test_file")


def read_recipe(path: str | os.PathLike[str], _extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A recipe's settings, on top of those of the recipe that its `extends` key names.

    Chat files are looked for beside the recipe first, and may hold `$VARIABLES`.
    """
    file = Path(path)
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{file} is not a .yaml recipe. A chat to train on goes after --train_file.")
    if file.resolve() in _extended_by:
        raise InputError(f"{file} extends itself. Remove one `extends` from the circle.")
    try:
        settings = yaml.safe_load(file.read_bytes()) or {}
    except FileNotFoundError:
        raise InputError(f"There is no recipe {file}. Check the path.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} is not a recipe. Write one `name: value` a line.")
    for key in FILE_KEYS:
        if value := settings.get(key):
            names = [os.path.expandvars(str(name)) for name in (value if isinstance(value, list) else [value])]
            settings[key] = [os.path.normpath(file.parent / n) if (file.parent / n).exists() else n for n in names]
    base = settings.pop("extends", None)
    return (read_recipe(file.parent / base, (*_extended_by, file.resolve())) if base else {}) | settings


def as_flags(settings: Mapping[str, Any]) -> list[str]:
    """The command line that gives these settings. None means the default."""
    flags = []
    for name, value in settings.items():
        if isinstance(value, list):
            flags += [f"--{name}", *map(str, value)]
        elif isinstance(value, bool) and name == "hide_given_links":
            flags.append(f"--{name}={float(value)}")
        elif value is False and name.endswith("_strategy"):
            flags.append(f"--{name}=no")  # which YAML reads as false
        elif value is not None:
            flags.append(f"--{name}={json.dumps(value) if isinstance(value, dict) else value}")
    return flags


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `mpdrg train --help`.")


def parse_settings(flags: Sequence[str]) -> dict[str, Any]:
    """Every setting's value under `flags`, by name. Unlike `parse_flags`, it does not look at the hardware."""
    parser = _Parser((RunOptions, EMTrainingArguments), allow_abbrev=False)
    values, unknown = parser.parse_known_args(_normalised(flags))
    settings = vars(values)
    if unknown:
        name = unknown[0].partition("=")[0].lstrip("-")
        close = difflib.get_close_matches(name, settings, 1)
        hint = f"Did you mean {close[0]}?" if close else "See `mpdrg train --help`."
        raise InputError(f"There is no setting {name}, in a recipe or as a flag. {hint}")
    return settings


def parse_flags(flags: Sequence[str]) -> tuple[RunOptions, EMTrainingArguments]:
    """The settings that `flags` give. A later flag overrides an earlier one, and `null` restores a default."""
    settings = parse_settings(flags)
    run = RunOptions(**{field.name: settings.pop(field.name) for field in fields(RunOptions)})
    if not run.train_file or not settings["output_dir"]:
        raise InputError("Give --train_file, the chat to learn from, and --output_dir, the folder for the model.")
    if str(settings["resume_from_checkpoint"]).lower() in ("true", "false"):
        settings["resume_from_checkpoint"] = settings["resume_from_checkpoint"].lower() == "true"
    if run.bf16_if_supported and not settings["fp16"] and _has_bf16(settings["use_cpu"]):
        settings["bf16"] = True
    return run, EMTrainingArguments(**settings)


def _normalised(flags: Sequence[str]) -> list[str]:
    groups: list[list[str]] = []
    for word in flags:
        if word.startswith("--") or not groups:
            groups.append(word.split("=", 1))
        else:
            groups[-1].append(word)
    kept: list[list[str]] = []
    for name, *values in groups:
        if values == ["null"]:
            kept = [group for group in kept if group[0] != name]
        else:
            kept.append([name, *(values or ["true"] * (name == "--resume_from_checkpoint"))])
    return [word for group in kept for word in group]


def _has_bf16(use_cpu: bool) -> bool:
    if torch.cuda.is_available() and not use_cpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    on_cpu = use_cpu or not torch.accelerator.is_available()
    return on_cpu and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
