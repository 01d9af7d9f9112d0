"""The part of `EMTrainer` that saves, finds and restores checkpoints."""

import logging
import shutil
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from transformers import Seq2SeqTrainer

from ..models.structure import StructureModel
from . import checkpoints
from .rounds import Rounds

logger = logging.getLogger(__name__)


class CheckpointingTrainer(Seq2SeqTrainer):
    """Trainer's checkpoints, made safe against a crash at any moment and extended with EM's state."""

    rounds: Rounds

    def _run_identity(self) -> dict[str, Any]:
        rounds = self.rounds
        return {
            "number_of_examples": len(rounds.corpus),
            "data_fingerprint": rounds.corpus.fingerprint,
            "number_of_held_out_links": len(rounds.held_out),
            "shard_size": rounds.shard_size,
            "m_step_size": rounds.m_step_size,
            "total_batch_size": rounds.batch_size,
            "new_thread_candidate": self.args.new_thread_candidate,
            "use_lora": self.args.use_lora,
            "seed": self.args.seed,
        }

    def _open_run(self, resume_from_checkpoint: str | Path | bool | None) -> str | None:
        """Restore EM's state from the checkpoint to resume from, and return it; or make way for a new run."""
        folder = Path(self.args.output_dir)
        checkpoint = self._find_checkpoint(resume_from_checkpoint) if resume_from_checkpoint else None
        if checkpoint:
            self._restore_em(checkpoint)
            return str(checkpoint)
        # A run that died before its first checkpoint starts again, so that a job can always be requeued.
        unfinished = resume_from_checkpoint and not any(gather_object([(folder / "config.json").exists()]))
        if not (self.args.overwrite_output_dir or unfinished):
            checkpoints.refuse_occupied(folder)
        if self.args.should_save and self.args.overwrite_output_dir:
            checkpoints.remove_earlier_run(folder)
        self.accelerator.wait_for_everyone()
        self.rounds.state = self.rounds.first_state()
        return None

    def _find_checkpoint(self, wanted: str | Path | bool) -> Path | None:
        # The ranks must agree, and need not see the same files.
        if not isinstance(wanted, bool):
            if reasons := [reason for reason in gather_object([checkpoints.damage(Path(wanted))]) if reason]:
                raise ValueError(
                    f"Cannot resume from {wanted}: {reasons[0]}. Name a checkpoint-N folder, or pass "
                    "resume_from_checkpoint=True (the bare flag) for the latest whole one."
                )
            return Path(wanted)
        folder = Path(self.args.output_dir)
        steps = gather_object([checkpoints.whole_steps(folder)])
        if everywhere := set.intersection(*steps):
            return folder / f"checkpoint-{max(everywhere)}"
        if any(steps):
            raise ValueError(
                f"No checkpoint in {folder} is on every node. Without a shared file system, copy one to each node, "
                "and train with --save_on_each_node."
            )
        logger.warning(f"{folder} has no whole checkpoint, so there is nothing to resume.")
        return None

    def _restore_em(self, checkpoint: Path) -> None:
        state = self.rounds.state = checkpoints.load_state(checkpoint, self._run_identity())
        state.alpha = self.args.alpha or state.alpha
        if self.args.likelihood_weight is not None:
            state.likelihood_weight = self.args.likelihood_weight
        self._restore_processor(checkpoint, state.likelihood_weight)

    def _restore_processor(self, checkpoint: Path, likelihood_weight: float) -> None:
        self.processing_class.structure = StructureModel.from_pretrained(str(checkpoint))
        self.processing_class.likelihood_weight = likelihood_weight

    def _parts_folder(self) -> Path | None:
        """Where an E-step keeps its finished parts: with the checkpoint whose weights they come from."""
        checkpoint = Path(self.args.output_dir, f"checkpoint-{self.state.global_step}")
        return checkpoint / "e_step" if (checkpoint / checkpoints.STATE_FILE).exists() else None

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        folder, step = Path(self._get_output_dir(trial)), self.state.global_step
        checkpoint = folder / f"checkpoint-{step}"
        if self.args.should_save:
            shutil.rmtree(checkpoint, ignore_errors=True)  # from an attempt that got further than the one resumed
        self.accelerator.wait_for_everyone()
        # Trainer would delete old checkpoints before this one is whole.
        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            super()._save_checkpoint(model, trial)
        finally:
            self.args.save_total_limit = limit
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            checkpoints.seal(checkpoint, self.rounds.state, self._run_identity())
        self.accelerator.wait_for_everyone()
        if self.args.should_save:
            checkpoints.rotate(folder, step, limit, self.state.best_global_step)

    def _load_best_model(self) -> None:
        super()._load_best_model()
        best = Path(self.state.best_model_checkpoint)
        self._restore_processor(best, checkpoints.load_state(best).likelihood_weight)
