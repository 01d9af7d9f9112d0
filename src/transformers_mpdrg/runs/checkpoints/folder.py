"""Keeps a run from overwriting what its output folder already holds."""

import shutil
from pathlib import Path

from accelerate.utils import gather_object

from ...core.errors import InputError
from ...models.adapters import BASE_FOLDER
from ...parsing.network.structure import PARSER_FILE
from ..history import CURVE_FILE, HISTORY_FILE, LABELS_FOLDER
from .on_disk import SCRATCH_FOLDER, all_checkpoints
from .staging import ADAPTER_FOLDER, MODEL_FILES, PRIOR_FOLDER

# Beside `MODEL_FILES`, saving the finished model writes these.
SAVED_WITH_THE_MODEL = {
    *("config.json", "generation_config.json", "processor_config.json", "tokenizer_config.json"),
    *(PARSER_FILE, ADAPTER_FOLDER, PRIOR_FOLDER),
}
WRITTEN_DURING_A_RUN = {HISTORY_FILE, CURVE_FILE, BASE_FOLDER}


def holds_other_work(folder: Path) -> bool:
    """Whether a new run in `folder` would replace anything but the remains of a run that has no checkpoint."""
    names = {path.name for path in folder.glob("*")}
    if names & SAVED_WITH_THE_MODEL or any(map(MODEL_FILES.fullmatch, names)):
        return True
    is_run_folder = LABELS_FOLDER in names
    return not is_run_folder and bool(names & WRITTEN_DURING_A_RUN or all_checkpoints(folder))


def refuse_occupied(folder: Path) -> None:
    """Stop every rank if `folder` holds, for any of them, something that a new run could overwrite."""
    occupied = folder.is_dir() and any(path.name not in (SCRATCH_FOLDER, ".DS_Store") for path in folder.iterdir())
    if any(gather_object([occupied])):
        raise InputError(
            f"The output folder {folder} is not empty. Choose another output_dir, go on with a run that has a "
            "checkpoint there (--resume_from_checkpoint), or replace its model (--overwrite_output_dir)."
        )


def remove_earlier_run(folder: Path) -> None:
    """Delete the checkpoints and records of an earlier run, which a later resume would take for this one's.

    Its model stays until a new one replaces it, and files that no run writes are left alone.
    """
    for path in (*all_checkpoints(folder).values(), folder / LABELS_FOLDER, folder / SCRATCH_FOLDER):
        shutil.rmtree(path, ignore_errors=True)
    for name in (HISTORY_FILE, CURVE_FILE):
        (folder / name).unlink(missing_ok=True)
