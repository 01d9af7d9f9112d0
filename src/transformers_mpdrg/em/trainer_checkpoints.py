"""The part of `EMTrainer` that saves, finds and restores checkpoints."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from transformers import Seq2SeqTrainer
from transformers.trainer import SCHEDULER_NAME

from ..core.errors import InputError
from ..parsing.network.structure import StructureModel
from ..runs import checkpoints, launch
from .rounds import Rounds

logger = logging.getLogger(__name__)


class CheckpointingTrainer(Seq2SeqTrainer):
    """Trainer's checkpoints, made safe against a crash at any moment and extended with EM's state."""

    rounds: Rounds
    _resumed_from: Path
    _saved_step: int | None = None

    def _run_identity(self) -> dict[str, Any]:
        rounds, plugin = self.rounds, self.accelerator.state.deepspeed_plugin
        text_settings = ("max_context_length", "max_response_length", "replace_names", "mark_addressee", "show_links")
        return {
            "number_of_examples": len(rounds.corpus),
            "data_fingerprint": rounds.corpus.fingerprint,
            "number_of_held_out_links": len(rounds.held_out),
            "shard_size": rounds.shard_size,
            "m_step_size": rounds.m_step_size,
            "total_batch_size": rounds.batch_size,
            "new_thread_candidate": self.args.new_thread_candidate,
            "use_lora": self.args.use_lora,
            "lora_rank": self.args.lora_rank if self.args.use_lora else None,
            "seed": self.args.seed,
            "model_type": self.model.config.model_type,
            "addressee_mode": getattr(self.model.config, "addressee_mode", None),
            "number_of_parameters": sum(getattr(p, "ds_numel", p.numel()) for p in self.model.parameters()),
            "use_of_deepspeed": f"ZeRO-{plugin.zero_stage} on {self.args.world_size} processes" if plugin else None,
            **{name: getattr(self.processing_class, name) for name in text_settings},
        }

    def _open_run(self, resume_from_checkpoint: str | Path | bool | None) -> str | None:
        """Restore EM's state from the checkpoint to resume from, and return it; or make way for a new run."""
        folder = Path(self.args.output_dir)
        self._check_ranks_agree()
        launch.check_file_system(self.args, folder / checkpoints.SCRATCH_FOLDER)
        if self.args.save_on_each_node:
            launch.save_on_each_node(self.model, self.args)
        self._saved_step = None
        checkpoint = self._find_checkpoint(resume_from_checkpoint) if resume_from_checkpoint else None
        if checkpoint:
            self._resumed_from = checkpoint.resolve()
            self._restore_em(checkpoint)
        else:
            self.rounds.state = self.rounds.first_state()
        if checkpoint and all(gather_object([checkpoint.parent.resolve() == folder.resolve()])):
            latest = list(checkpoints.all_checkpoints(folder).values())[-1:]
            if resume_from_checkpoint is not True and latest != [folder / checkpoint.name]:
                logger.warning(f"The next save replaces the checkpoints in {folder} that are after {checkpoint.name}.")
        elif self.args.overwrite_output_dir:
            if self.args.should_save:
                checkpoints.remove_earlier_run(folder)
        # A run that died before its first checkpoint starts again, so that a job can always be requeued.
        elif resume_from_checkpoint is not True or any(gather_object([checkpoints.holds_other_work(folder)])):
            checkpoints.refuse_occupied(folder)
        self.accelerator.wait_for_everyone()
        return str(checkpoint) if checkpoint else None

    def _check_ranks_agree(self) -> None:
        first, *others = gather_object([self._run_identity()])
        for rank, other in enumerate(others, 1):
            for name in (name for name in first if first[name] != other[name]):
                raise InputError(
                    f"The {name.replace('_', ' ')} is {first[name]} for process 0 but {other[name]} for process "
                    f"{rank}. Give every node the same chats, model and settings."
                )

    def _find_checkpoint(self, wanted: str | Path | bool) -> Path | None:
        # The ranks must agree, and need not see the same files.
        if not isinstance(wanted, bool):
            if reasons := [reason for reason in gather_object([checkpoints.damage(Path(wanted))]) if reason]:
                raise InputError(
                    f"Cannot resume from {wanted}: {reasons[0]}. Name a checkpoint-N folder, or pass "
                    "resume_from_checkpoint=True (the bare flag) for the latest whole one."
                )
            return Path(wanted)
        folder = Path(self.args.output_dir)
        steps = gather_object([checkpoints.whole_steps(folder)])
        if everywhere := set.intersection(*steps):
            return folder / f"checkpoint-{max(everywhere)}"
        if any(steps):
            raise InputError(
                f"No checkpoint in {folder} is on every node. Without a shared file system, copy one to each node, "
                "and train with --save_on_each_node."
            )
        logger.warning(f"{folder} has no whole checkpoint, so there is nothing to resume.")
        return None

    def _restore_em(self, checkpoint: Path) -> None:
        state = self.rounds.state = checkpoints.load_state(checkpoint, self._run_identity())
        if not (checkpoint / SCHEDULER_NAME).exists():
            raise InputError(
                f"Cannot resume from {checkpoint}: save_only_model left out its optimizer. "
                "Start a new run with this checkpoint as the model."
            )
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

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        progress = super()._init_training_state(*args, **kwargs)
        state = self.state
        if state.best_global_step:
            # Trainer remembers a path, but the run folder may have been moved, copied or damaged since.
            beside = self._resumed_from.with_name(f"checkpoint-{state.best_global_step}")
            best = beside if beside.exists() else Path(state.best_model_checkpoint or beside)
            state.best_model_checkpoint = str(best)
            if any(gather_object([checkpoints.damage(best)])):
                logger.warning(f"The best checkpoint, {best}, is gone or damaged. Only later ones can be the best.")
                state.best_model_checkpoint = state.best_global_step = state.best_metric = None
        return progress

    def _run_epoch(self, *args: Any, **kwargs: Any) -> None:
        # Trainer would take one more step when it resumes a run that max_steps ended in the middle of a round.
        if self.state.global_step < self.state.max_steps:
            super()._run_epoch(*args, **kwargs)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        folder, step = Path(self._get_output_dir(trial)), self.state.global_step
        checkpoint = folder / f"checkpoint-{step}"
        if step == self._saved_step:  # a callback stopped the run; writing again would risk the only checkpoint
            if step == self.state.best_global_step:
                self.state.best_model_checkpoint = str(checkpoint)
            return
        if self.args.should_save:
            checkpoints.remove(checkpoint)  # from an attempt that got further than the one resumed
        self.accelerator.wait_for_everyone()
        try:
            with checkpoints.explaining_failed_writes(checkpoint), self._keeping_checkpoints():
                super()._save_checkpoint(model, trial)
                self.accelerator.wait_for_everyone()
                if self.is_deepspeed_enabled and self.args.save_on_each_node:
                    launch.complete_zero_checkpoint(checkpoint, self.args)
                if self.args.should_save:
                    checkpoints.seal(checkpoint, self.rounds.state, self._run_identity())
        except BaseException:
            if self.args.should_save:
                checkpoints.remove(checkpoint)
            raise
        self.accelerator.wait_for_everyone()
        self._saved_step = step
        if self.args.should_save:
            checkpoints.rotate(folder, step, self.args.save_total_limit, self.state.best_global_step)

    def _save(self, output_dir: str | None = None, state_dict: dict | None = None) -> None:
        plugin = self.accelerator.state.deepspeed_plugin
        if self.args.save_on_each_node and plugin and plugin.zero_stage == 3:
            state_dict = launch.copy_to_each_node(state_dict, self.args)  # ZeRO-3 gathers it for process 0 alone
        super()._save(output_dir, state_dict)

    def _finalize_training(self, *args: Any, **kwargs: Any) -> Any:
        with self._keeping_checkpoints():
            return super()._finalize_training(*args, **kwargs)

    @contextmanager
    def _keeping_checkpoints(self) -> Iterator[None]:
        # Trainer would delete old checkpoints before the new one is whole, and at the end the latest one too.
        limit, self.args.save_total_limit = self.args.save_total_limit, None
        try:
            yield
        finally:
            self.args.save_total_limit = limit

    def _load_best_model(self) -> None:
        super()._load_best_model()
        best = Path(self.state.best_model_checkpoint)
        self._restore_processor(best, checkpoints.load_state(best).likelihood_weight)

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        # A tied weight is stored once, and loading it under one name fills the others.
        parameters = dict(self.model.named_parameters(remove_duplicate=False))
        loaded = {id(parameter) for name, parameter in parameters.items() if name not in load_result.missing_keys}
        missing = [name for name in load_result.missing_keys if id(parameters.get(name)) not in loaded]
        super()._issue_warnings_after_load(load_result._replace(missing_keys=missing))
