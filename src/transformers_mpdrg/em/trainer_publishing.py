"""The part of `EMTrainer` that writes the finished model and its card, and pushes them to the Hub."""

import importlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import HfApi
from transformers.integrations import deepspeed
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.trainer_utils import HubStrategy

from ..core.files import atomic_write
from ..data.corpus import conversation_numbers
from ..hub.model_card import CARD_FILE, is_handwritten
from ..hub.remote_code import PREFIX, declare_pipelines
from ..models.adapters import is_hub_name
from ..models.compat import expecting_spare_tables
from ..models.loading import load_model
from ..runs import lora, staging
from ..runs.card import training_card
from ..runs.checkpoints import explaining_failed_writes
from ..runs.history import CURVE_FILE, HISTORY_FILE
from ..runs.staging import ADAPTER_FOLDER
from .options import EMOptions
from .trainer_checkpoints import CheckpointingTrainer

logger = logging.getLogger(__name__)

TRAINING_SETTINGS = ("learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay", "bf16", "fp16", "seed")
NOT_FOR_THE_CARD = ("overwrite_output_dir", "card_examples", "e_step_token_budget", "e_step_part_size")
# In a checkpoint, but no part of its model.
TRAINING_STATE = ["*.pt", "*.pth", "*.bin", "em_*", "*/*", "trainer_state.json", "latest", "zero_to_fp32.py"]


class PublishingTrainer(CheckpointingTrainer):
    """Saves a whole, loadable model, whether all of it was trained or an adapter, and uploads that and no more."""

    def __init__(self, model: Any, args: Any, *others: Any, **kwargs: Any) -> None:
        # So that what is saved here opens again, through the Auto classes, with no question about remote code.
        importlib.import_module("..pipelines.registration", __package__)
        declare_pipelines(model.config)
        self._base_name = model.name_or_path if is_hub_name(model.name_or_path) else None
        self._card_details: dict[str, Any] = {}
        self._unsaved_base = None
        self._model_files: list[str] = []
        if lora.has_adapter(model):
            self._unsaved_base = lora.pin_base(model, args.output_dir)
        super().__init__(model, args, *others, **kwargs)

    def save_model(self, output_dir: str | os.PathLike[str] | None = None, _internal_call: bool = False) -> None:
        """Write the model, the processor, the pipelines' code and a card. Every process must call this.

        After LoRA the model is the merged one, and `adapter/` holds the adapter. An earlier model in the folder stays
        whole until the new one is.
        """
        if _internal_call and output_dir is not None:
            self._save_as_trained(Path(output_dir))
            return
        folder = Path(output_dir or self.args.output_dir)
        with explaining_failed_writes(folder), self._drafting(folder) as draft:
            trained = draft / ADAPTER_FOLDER if lora.has_adapter(self.model) else draft
            self._save_as_trained(trained)
            if self.args.should_save:
                (trained / TRAINING_ARGS_NAME).unlink(missing_ok=True)  # a pickle, with local paths and the Hub token
                if trained != draft:
                    self._merged_model(trained).save_pretrained(draft)
                    self.processing_class.save_pretrained(draft)
                (draft / CARD_FILE).write_text(self._card(), encoding="utf-8")
                files = filter(Path.is_file, draft.rglob("*"))
                self._model_files = [path.relative_to(draft).as_posix() for path in files]
        if self.args.push_to_hub and not _internal_call:
            self._upload_model(folder, "Model save", self.args.hub_token, self.args.hub_revision, blocking=True)

    @contextmanager
    def _drafting(self, folder: Path) -> Iterator[Path]:
        draft = staging.draft_folder(folder)
        if self.args.should_save:
            staging.discard(draft)
        try:
            yield draft
        except BaseException:
            if self.args.should_save:
                staging.discard(draft)
            raise
        if self.args.should_save:
            staging.move_in(draft, folder)
            staging.discard(draft)

    def _save_as_trained(self, folder: Path) -> None:
        if self._unsaved_base is not None and self.args.should_save:
            with self._drafting(Path(self.model.active_peft_config.base_model_name_or_path)) as draft:
                self._unsaved_base.save_pretrained(draft)
        self._unsaved_base = None
        super().save_model(str(folder), _internal_call=True)
        if self.is_deepspeed_enabled:
            self.accelerator.wait_for_everyone()  # each rank may have written a part

    @expecting_spare_tables()
    def _load_from_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_checkpoint(*args, **kwargs)

    @expecting_spare_tables()
    def _load_best_model(self) -> None:
        super()._load_best_model()

    def _merged_model(self, adapter: Path) -> Any:
        if not any(hasattr(weight, "ds_id") for weight in self.model.parameters()):
            return lora.plain_copy(self.model, merged=True)
        # ZeRO-3 has spread the weights over the ranks, and would do so to any model that this one rank loads.
        partitions_new_models = deepspeed.is_deepspeed_zero3_enabled()
        deepspeed.unset_hf_deepspeed_config()
        try:
            return load_model(adapter, trust_remote_code=self.model.is_remote_code())
        finally:
            if partitions_new_models:
                deepspeed.set_hf_deepspeed_config(self.accelerator.state.deepspeed_plugin.hf_ds_config)

    def create_model_card(self, **details: Any) -> None:
        """Write `README.md` in `output_dir`, unless someone has made it their own.

        `details` are kept for later saves: `model_name`, `finetuned_from`, `language`, `license`, `tags`, `dataset`
        (a name for the data) and `dataset_tags` (its ids on the Hub).
        """
        self._card_details |= details
        card = Path(self.args.output_dir, CARD_FILE)
        if self.args.should_save and not is_handwritten(card):
            with atomic_write(card) as file:
                file.write(self._card())

    def _card(self) -> str:
        args, processor = self.args, self.processing_class
        names = [field.name for field in fields(EMOptions) if field.name not in NOT_FOR_THE_CARD]
        settings = {name: getattr(args, name) for name in (*names, *TRAINING_SETTINGS)} | processor.to_dict()
        adapter = self.model.active_peft_config if lora.has_adapter(self.model) else None
        settings |= {"use_lora": adapter is not None, "lora_rank": getattr(adapter, "r", None)}
        settings["addressee_mode"] = getattr(self.model.config, "addressee_mode", None)
        for name in ("auto_map", "processor_class", "format_version"):
            settings.pop(name, None)
        data, examples = {}, []
        if self.train_dataset is not None:
            corpus = self.rounds.corpus
            settings["total_batch_size"] = self.rounds.batch_size
            data = {
                "Examples": len(corpus),
                "Conversations": int(conversation_numbers(corpus.examples).max()) + 1,
                "Examples with a given link": int(corpus.is_given.sum()),
                "Validation examples": len(self.validation.rows) if self.validation else 0,
            }
            labels = self.rounds.state.labels
            rows = np.flatnonzero(labels >= 0)[: args.card_examples]
            examples = [row | {"addressee": int(labels[at])} for at, row in zip(rows, corpus.take(rows), strict=True)]
        details = {"model_name": self.hub_model_id or args.hub_model_id, "finetuned_from": self._base_name}
        details |= {name: value for name, value in self._card_details.items() if value is not None}
        return training_card(self.history, data, settings, self._metrics(), examples, **details)

    def _metrics(self) -> dict[str, float]:
        """The latest validation of the weights that are being saved."""
        log = self.state.log_history
        ended = max((index for index, entry in enumerate(log) if "train_runtime" in entry), default=len(log))
        best = self.state.best_global_step if self.args.load_best_model_at_end and ended < len(log) else None
        step = best or self.state.global_step
        current = [entry for index, entry in enumerate(log) if index > ended or entry["step"] == step]
        latest: dict[str, float] = next((entry for entry in reversed(current) if "eval_likelihood_weight" in entry), {})
        return {name.removeprefix("eval_"): value for name, value in latest.items() if name.startswith("eval_")}

    def push_to_hub(
        self,
        commit_message: str | None = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
        **details: Any,
    ) -> Any:
        """Save, and upload the model with its history. `details` are as for `create_model_card`.

        Labels, checkpoints and any other files in `output_dir` stay here. Every process must call this.
        """
        self._card_details |= details
        token = token or self.args.hub_token
        if self.hub_model_id is None:
            self.init_hf_repo(token=token, private=private)
        self.save_model(_internal_call=True)
        folder = Path(self.args.output_dir)
        return self._upload_model(folder, commit_message, token, revision or self.args.hub_revision, blocking)

    def _upload_model(
        self, folder: Path, message: str | None, token: str | None, revision: str | None, blocking: bool
    ) -> Any:
        if not self.is_world_process_zero():
            return None
        files = [*self._model_files, HISTORY_FILE, CURVE_FILE]
        if lora.has_adapter(self.model) and not self._adapter_is_portable():
            logger.warning("Pushing the merged model without its adapter, whose base model is not on the Hub.")
            files = [name for name in files if not name.startswith(f"{ADAPTER_FOLDER}/")]
        replaced = ["model.safetensors*", "model-*-of-*.safetensors", f"{ADAPTER_FOLDER}/*", f"{PREFIX}*.py"]
        options = {"allow_patterns": files, "delete_patterns": [*replaced, "chat_template.jinja"]}
        return self._upload(folder, message, token=token, revision=revision, run_as_future=not blocking, **options)

    def _adapter_is_portable(self) -> bool:
        return is_hub_name(self.model.active_peft_config.base_model_name_or_path)

    def _upload(self, folder: Path, message: str | None, **options: Any) -> Any:
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        options = {"token": self.args.hub_token, "revision": self.args.hub_revision, **options}
        return HfApi().upload_folder(repo_id=self.hub_model_id, folder_path=folder, commit_message=message, **options)

    def _push_from_checkpoint(self, checkpoint_folder: str) -> None:
        """Nothing: Trainer would upload the whole run folder, labels included, before the checkpoint is sealed."""

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        super()._save_checkpoint(model, trial)
        strategy = self.args.hub_strategy
        if not self.args.push_to_hub or strategy == HubStrategy.END or not self.is_world_process_zero():
            return
        checkpoint = Path(self._get_output_dir(trial), f"checkpoint-{self.state.global_step}")
        message, is_adapter = f"Training in progress, step {self.state.global_step}", lora.has_adapter(self.model)
        try:
            if not is_adapter or self._adapter_is_portable():
                where = ADAPTER_FOLDER if is_adapter else None
                self._upload(checkpoint, message, path_in_repo=where, ignore_patterns=[*TRAINING_STATE, CARD_FILE])
            if strategy != HubStrategy.EVERY_SAVE:
                where = "last-checkpoint" if strategy == HubStrategy.CHECKPOINT else checkpoint.name
                self._upload(checkpoint, f"{message}, checkpoint", path_in_repo=where)
        except Exception as error:  # of the network, in any library's class
            logger.warning(f"Could not push {checkpoint.name}, and training goes on: {error}")
