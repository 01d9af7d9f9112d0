"""Finds, writes and rotates a run's checkpoints, so that a crash at any moment loses none that was whole."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from accelerate import Accelerator
from accelerate.utils import gather_object
from transformers import TrainerState, TrainingArguments

from ...core.errors import InputError
from ..distributed import launch
from ..distributed.compat import zero_stage
from . import on_disk
from .folder import holds_other_work, refuse_occupied, remove_earlier_run
from .on_disk import RunIdentity

logger = logging.getLogger(__name__)


class Resumable(Protocol):
    """What an algorithm adds to Trainer's checkpoints."""

    def identity(self) -> RunIdentity:
        """What all ranks, and a resumed run, must agree on."""

    def start(self) -> None:
        """Begin a new run."""

    def save(self, checkpoint: Path) -> None:
        """Complete a checkpoint that Trainer has written."""

    def resume(self, checkpoint: Path) -> None:
        """Go on from a checkpoint."""

    def load_learned(self, checkpoint: Path) -> None:
        """Take from a checkpoint what was learned beside the weights, and leave the run's progress as it is."""


class CheckpointStore:
    """The checkpoints in `args.output_dir`. Every rank calls these methods together."""

    def __init__(self, args: TrainingArguments, accelerator: Accelerator, run: Resumable) -> None:
        self.args, self.accelerator, self.run = args, accelerator, run
        self.last_saved_step: int | None = None
        self._resumed_from: Path | None = None

    @property
    def folder(self) -> Path:
        """The run folder."""
        return Path(self.args.output_dir)

    def path(self, step: int) -> Path:
        """The folder of the checkpoint at `step`."""
        return self.folder / f"checkpoint-{step}"

    def open(self, resume_from_checkpoint: str | Path | bool | None, *, overwrite: bool) -> Path | None:
        """Restore the run from a checkpoint (True is the latest whole one) and return it, or make way for a new run."""
        self._check_ranks_agree()
        launch.check_file_system(self.args, self.folder / on_disk.SCRATCH_FOLDER)
        self.last_saved_step = None
        takes_latest = resume_from_checkpoint is True
        checkpoint = None
        if takes_latest:
            checkpoint = self._latest_whole()
        elif resume_from_checkpoint:
            checkpoint = self._checked(Path(str(resume_from_checkpoint)))

        if checkpoint:
            self._resumed_from = checkpoint.resolve()
            self.run.resume(checkpoint)
        else:
            self.run.start()

        if checkpoint and all(gather_object([checkpoint.parent.resolve() == self.folder.resolve()])):
            latest = list(on_disk.all_checkpoints(self.folder).values())[-1:]
            if not takes_latest and latest != [self.folder / checkpoint.name]:
                logger.warning(f"The next save replaces the checkpoints in {self.folder} after {checkpoint.name}.")
        elif overwrite:
            if self.args.should_save:
                remove_earlier_run(self.folder)
        # A run that died before its first checkpoint starts again, so that a job can always be requeued.
        elif not takes_latest or any(gather_object([holds_other_work(self.folder)])):
            refuse_occupied(self.folder)
        self.accelerator.wait_for_everyone()
        return checkpoint

    def find_best_again(self, state: TrainerState) -> None:
        """Correct the best checkpoint's path in a resumed `state`: the run folder may have moved or been damaged."""
        if not (state.best_global_step and self._resumed_from):
            return
        beside = self._resumed_from.with_name(f"checkpoint-{state.best_global_step}")
        best = beside if beside.exists() else Path(state.best_model_checkpoint or beside)
        state.best_model_checkpoint = str(best)
        if any(gather_object([on_disk.find_corruption(best)])):
            logger.warning(f"The best checkpoint, {best}, is gone or damaged. Only later ones can be the best.")
            state.best_model_checkpoint = state.best_global_step = state.best_metric = None

    @contextmanager
    def saving(self, state: TrainerState) -> Iterator[None]:
        """Complete the checkpoint that Trainer writes in this block, and only then delete older ones."""
        step = state.global_step
        checkpoint = self.path(step)
        if self.args.should_save:
            on_disk.remove(checkpoint)  # from an attempt that got further than the one resumed
        self.accelerator.wait_for_everyone()
        try:
            with on_disk.explaining_failed_writes(checkpoint):
                yield
                self.accelerator.wait_for_everyone()
                if self.args.save_on_each_node and zero_stage(self.accelerator) is not None:
                    launch.complete_zero_checkpoint(checkpoint, self.args)
                if self.args.should_save:
                    self.run.save(checkpoint)
        except BaseException:
            if self.args.should_save:
                on_disk.remove(checkpoint)
            raise
        self.accelerator.wait_for_everyone()
        self.last_saved_step = step
        if self.args.should_save:
            on_disk.rotate(self.folder, step, self.args.save_total_limit, state.best_global_step)

    def parts_folder(self, step: int) -> Path | None:
        """Where an E-step keeps its finished parts: with the checkpoint whose weights they come from, if any."""
        checkpoint = self.path(step)
        return checkpoint / "e_step" if (checkpoint / on_disk.STATE_FILE).exists() else None

    def _check_ranks_agree(self) -> None:
        first, *others = gather_object([self.run.identity()])
        for rank, other in enumerate(others, 1):
            for name in first:
                if first[name] != other[name]:
                    raise InputError(
                        f"The {name.replace('_', ' ')} is {first[name]} for process 0 but {other[name]} for process "
                        f"{rank}. Give every node the same chats, model and settings."
                    )

    def _checked(self, checkpoint: Path) -> Path:
        # The ranks must agree, and need not see the same files.
        faults = [fault for fault in gather_object([on_disk.find_corruption(checkpoint)]) if fault]
        if faults:
            raise InputError(
                f"Cannot resume from {checkpoint}: {faults[0]}. Name a checkpoint-N folder, or pass "
                "resume_from_checkpoint=True (the bare flag) for the latest whole one."
            )
        return checkpoint

    def _latest_whole(self) -> Path | None:
        steps_by_rank = gather_object([on_disk.whole_steps(self.folder)])
        if everywhere := set.intersection(*steps_by_rank):
            return self.path(max(everywhere))
        if any(steps_by_rank):
            raise InputError(
                f"No checkpoint in {self.folder} is on every node. Without a shared file system, copy one to each "
                "node, and train with --save_on_each_node."
            )
        logger.warning(f"{self.folder} has no whole checkpoint, so there is nothing to resume.")
        return None
