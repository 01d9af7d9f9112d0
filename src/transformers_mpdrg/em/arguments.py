"""The settings of an EM run."""

import os
from dataclasses import dataclass

import torch
from transformers import Seq2SeqTrainingArguments
from transformers.utils import is_torch_xla_available

from ..core.errors import InputError
from ..core.priors import prior_defaults
from ..runs.distributed import launch
from .options import EMOptions, option

# Of transformers' settings that cannot apply here: the values that are fine, and what to say of any other.
REFUSED = {
    "parallelism_config": ((None,), "only data parallelism is supported. To save memory, use DeepSpeed ZeRO-3"),
    "label_names": ((None, ["labels"]), "the processor always calls them `labels`. Leave it out"),
    "length_column_name": (("length",), "`make_examples` always calls it `length`. Leave it out"),
    "train_sampling_strategy": (
        ("random", "group_by_length", "sequential"),
        "a round orders its own examples. Choose 'random', which also groups them by length, or 'sequential'",
    ),
}


@dataclass
class EMTrainingArguments(EMOptions, Seq2SeqTrainingArguments):
    """`Seq2SeqTrainingArguments`, plus the settings of EM. One round is one epoch.

    Examples:
        >>> args = EMTrainingArguments("my-bot", num_em_rounds=3, shard_size=1000, learning_rate=4e-5)

    The defaults suit real chat. `docs/settings.md` lists every setting, and `docs/method.md` those of the paper.
    """

    save_strategy: str = option("epoch", "A checkpoint ends each round unless this is 'no'; 'steps' adds more.")
    save_total_limit: int | None = option(2, "Checkpoints to keep. The best and the latest are always kept.")
    load_best_model_at_end: bool = option(True, "End with the checkpoint that did best on validation data, if any.")
    metric_for_best_model: str | None = option("em_loss", "Such as loss, accuracy, top30_accuracy or bleu_4.")

    def __post_init__(self) -> None:
        self._check()
        if self.new_thread_candidate is None:
            self.new_thread_candidate = prior_defaults(self.prior).is_informative
        if self.greater_is_better is None and self.metric_for_best_model:
            self.greater_is_better: bool = not self.metric_for_best_model.endswith(("loss", "perplexity"))
        self.num_train_epochs: float = self.num_em_rounds
        self.remove_unused_columns = False  # the collator reads them, and passes none on to the model
        if launch.launched_processes() == 1 and not (torch.accelerator.is_available() or is_torch_xla_available()):
            self.use_cpu = True  # without which transformers refuses bf16 on a CPU
        if self.use_cpu and not torch.accelerator.is_available():
            # accelerate imports DeepSpeed wherever it is installed, which would then warn that it found no GPU.
            os.environ.setdefault("DS_ACCELERATOR", "cpu")
        if launch.wants_deepspeed(self):
            launch.check_deepspeed_launch(self)
        # Every round ends with an evaluation and a save, so the base class's check that they line up does not apply.
        keep_best, self.load_best_model_at_end = self.load_best_model_at_end, False
        super().__post_init__()
        self.load_best_model_at_end = keep_best and self.metric_for_best_model is not None
        launch.check_connected(self)
        if self.deepspeed_plugin:
            launch.start_deepspeed(self)

    def _check(self) -> None:
        self._check_em_options()
        if self.num_train_epochs not in (Seq2SeqTrainingArguments.num_train_epochs, self.num_em_rounds):
            raise InputError("One round is one epoch: set num_em_rounds in place of num_train_epochs.")
        if self.save_strategy == "best":
            raise InputError("save_strategy='best' could not be resumed. Use 'epoch' with save_total_limit=1.")
        if self.fsdp or self.auto_find_batch_size:
            raise InputError("fsdp and auto_find_batch_size are not supported. To save memory, use DeepSpeed ZeRO-3.")
        for name, (allowed, reason) in REFUSED.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} is {getattr(self, name)!r}, but {reason}.")
