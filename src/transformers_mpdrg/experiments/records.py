"""`experiment.json` in a run folder: the settings that the run was made with, and how far it has come."""

import glob
import hashlib
import json
import math
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import atomic_write
from ..core.versions import FORMAT_VERSION, check_format_version
from ..recipes.files import FILE_KEYS
from ..recipes.settings import SettingsParser, training_settings
from ..runs.distributed.launch import launched_processes
from ..runs.history import HISTORY_FILE, read_history
from .plan import Recipe

RECORD_FILE = "experiment.json"
CONTEXTS_FILE = "test_contexts.jsonl"
OUTCOMES_FILE = "test_outcomes.jsonl"
PREDICTIONS_FILE = "test_predictions.jsonl"

# Settings that name one file or folder, where `FILE_KEYS` name a list. Both are compared by what they hold.
_PATH_KEYS = ("model_name_or_path", "parser", "scorer", "corrections")
_TEST_KEYS = ("test_file", "max_test_examples")
_GENERATION_KEYS = ("predict_with_generate", "generation_max_length", "generation_num_beams", "generation_config")
# Where and how fast a run goes, and what it logs: these may change between attempts. Each is the start of a name.
_INCIDENTAL = (
    *("output_dir", "overwrite_output_dir", "resume_from_checkpoint", "published_as", "run_name", "report_to"),
    *("log_", "logging_", "disable_tqdm", "save_steps", "save_total_limit", "push_to_hub", "hub_"),
    *("use_cpu", "local_rank", "ddp_", "dataloader_num", "dataloader_pin", "gradient_checkpointing"),
    *("e_step_", "per_device_eval_batch_size"),
)
_BATCH_KEYS = ("per_device_train_batch_size", "gradient_accumulation_steps")
# Settings that older records lack, each with the value that gives the behaviour that those runs had.
_LATER_SETTINGS = {
    "min_selected_examples": 0,
    "forbid_echo": False,
    "keep_better_labels": False,
    "metric_for_best_model": "loss",
    "stratify_selection": False,
}
# Settings that only older records have.
_FORMER_SETTINGS = {"update_structure"}


class Stage(Enum):
    """What a recipe's run folder holds."""

    NOTHING = auto()  # or a run that may be replaced
    UNFINISHED = auto()
    TRAINED = auto()  # but not tested with these settings
    FINISHED = auto()


def read_record(folder: Path) -> dict[str, Any] | None:
    """The record of the run in `folder`, or None if it has none."""
    path = folder / RECORD_FILE
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return None
    except ValueError:
        raise InputError(f"{path} is damaged. Copy it again, or delete that run.") from None
    check_format_version(record.get("format_version"), str(path))
    return record


def update_record(folder: Path, **values: Any) -> None:
    """Add `values` to the record of the run in `folder`."""
    record = (read_record(folder) or {"format_version": FORMAT_VERSION}) | values
    with atomic_write(folder / RECORD_FILE) as file:
        json.dump(record, file, indent=2)


def settings_of(recipe: Recipe) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `recipe`'s trained model depends on, and what else its test does. Defaults are left out."""
    settings = recipe.settings
    chosen = {name: value for name, value in settings.items() if value != _defaults()[name] or name in _LATER_SETTINGS}
    chosen |= {name: value for name, value in recipe.reader_options.items() if value}
    chosen = {name: value for name, value in chosen.items() if not name.startswith(_INCIDENTAL)}
    chosen = _with_total_batch(chosen, launched_processes())
    if settings["start_from"]:
        chosen.pop("model_name_or_path", None)
        chosen.pop("scratch_model", None)
        earlier_run = read_record(recipe.folder.parent / settings["start_from"]) or {}
        chosen["starting_model"] = earlier_run.get("run_id")
    for name in chosen.keys() & FILE_KEYS:
        chosen[name] = _fingerprint(chosen[name], recursive=True)
    for name in chosen.keys() & _PATH_KEYS:
        paths = chosen[name] if isinstance(chosen[name], list) else [chosen[name]]
        chosen[name] = _fingerprint(paths, recursive=False)
    training = json.loads(json.dumps(chosen, default=str))  # as it will come back from the file

    # Where generated replies choose the best checkpoint, the settings of generation are part of training.
    metric = settings["metric_for_best_model"]
    chosen_by_replies = not str(metric).endswith(("loss", "perplexity", "accuracy", "None"))
    test_keys = _TEST_KEYS if chosen_by_replies else _TEST_KEYS + _GENERATION_KEYS
    test = {name: training.pop(name) for name in test_keys if name in training}
    return training, test


def stage_of(recipe: Recipe) -> Stage:
    """How far the recipe's run has come. A run that other settings made is refused, unless it may be overwritten."""
    folder = recipe.folder
    record = read_record(folder)
    training, test = settings_of(recipe)
    if record is None:
        objection = "holds files that no experiment wrote" if any(folder.glob("[!.]*")) else None
    else:
        objection = _difference(_recorded_settings(record, folder), training)
    if objection and not recipe.settings["overwrite_output_dir"]:
        raise InputError(
            f"{folder} {objection}. Restore the settings, choose another --output_dir, or train it afresh with "
            "--overwrite_output_dir."
        )
    if objection or record is None:
        return Stage.NOTHING
    if not record["trained"]:
        return Stage.UNFINISHED
    tested = record["test"] and not _difference(record["test"]["settings"], test)
    return Stage.FINISHED if tested or not recipe.settings["test_file"] else Stage.TRAINED


def _with_total_batch(settings: dict[str, Any], processes: int) -> dict[str, Any]:
    """The model depends on a step's whole batch, and not on how it is split."""
    total = processes * math.prod(settings.get(name, _defaults()[name]) for name in _BATCH_KEYS)
    return {name: value for name, value in settings.items() if name not in _BATCH_KEYS} | {"total_batch_size": total}


def _recorded_settings(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A record of version 1 of the package has a device's batch, and its history has the number of processes."""
    if "total_batch_size" in record["settings"]:
        return record["settings"]
    processes = read_history(folder)["world_size"] if (folder / HISTORY_FILE).exists() else launched_processes()
    return _with_total_batch(record["settings"], processes)


@cache
def _defaults() -> dict[str, Any]:
    return training_settings(SettingsParser().read())


def _difference(then: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first difference between recorded settings and today's, in words; None if there is none."""
    # The starting model comes last, since a changed setting says more.
    for name in sorted(
        (then.keys() | now.keys()) - _FORMER_SETTINGS, key=lambda name: (name == "starting_model", name)
    ):
        old, new = then.get(name), now.get(name)
        if name in _LATER_SETTINGS and name not in then and new in (_LATER_SETTINGS[name], _defaults()[name]):
            continue
        if name in (*FILE_KEYS, *_PATH_KEYS) and old and new:
            if not _same_files(old, new):
                return f"was made from another {name} than what {' '.join(new['names'])} holds now"
        elif old != new:
            if name == "starting_model":
                return "started from a model that has since been removed or replaced"
            return f"was made with {name} at {_shown(old)}, which is now at {_shown(new)}"
    return None


def _shown(value: object) -> str:
    if isinstance(value, dict) and "names" in value:
        return " ".join(value["names"])
    return "its default" if value is None else str(value)


def _same_files(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """By content, so that data may move. Where it is absent, as on a machine that only prints the table, by name."""
    if old["sha256"] and new["sha256"]:
        return old["sha256"] == new["sha256"]
    if old["sha256"] or new["sha256"]:
        return [Path(name).name for name in old["names"]] == [Path(name).name for name in new["names"]]
    return old["names"] == new["names"]


def _fingerprint(names: list[str], *, recursive: bool) -> dict[str, Any]:
    """The names of files, folders or globs, and a hash of what they hold. The hash is None if nothing is there."""
    digests = []
    for name in names:
        for file in _files(name, recursive=recursive):
            status = file.stat()
            digests.append(_digest(file.resolve(), status.st_mtime_ns, status.st_size))
    return {"names": names, "sha256": hashlib.sha256(b"".join(digests)).hexdigest() if digests else None}


def _files(name: str, *, recursive: bool) -> Iterator[Path]:
    matches = [name] if Path(name).exists() else sorted(glob.glob(name))
    not_hidden = "**/[!.]*" if recursive else "[!.]*"
    for path in map(Path, matches):
        entries = sorted(path.glob(not_hidden)) if path.is_dir() else [path]
        yield from filter(Path.is_file, entries)


@cache
def _digest(path: Path, _modified: int, _size: int) -> bytes:
    """The time and the size are arguments only so that a changed file misses the cache."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
