"""Collects what the history and the model card say about a run."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from accelerate.utils import is_peft_model
from transformers import PreTrainedModel, TrainerState, TrainingArguments

from ...data.table import ExampleTable, Labels, conversation_numbers
from ...linking.candidates import Example
from ...models.processing import AddresseeProcessor

TRAINING_SETTINGS = ("learning_rate", "lr_scheduler_type", "warmup_steps", "weight_decay", "bf16", "fp16", "seed")
NOT_FOR_THE_CARD = {
    *("overwrite_output_dir", "card_examples", "e_step_token_budget", "e_step_part_size"),
    *("auto_map", "processor_class", "format_version"),
}


def returned_step(args: TrainingArguments, state: TrainerState) -> int | None:
    """The step whose weights training ended with, or None if it has not ended."""
    if _end_of_training(state) is None:
        return None
    loaded_best = args.load_best_model_at_end and state.best_model_checkpoint is not None
    return state.best_global_step if loaded_best else state.global_step


def returned_round(args: TrainingArguments, state: TrainerState) -> int | None:
    """The round that `returned_step` belongs to."""
    step = returned_step(args, state)
    if step is None:
        return None
    begun = (entry["em_round"] for entry in state.log_history if "em_round" in entry and entry["step"] < step)
    return max(begun, default=None)


def latest_metrics(args: TrainingArguments, state: TrainerState) -> dict[str, float]:
    """The latest validation of the weights that the model has now."""
    end = _end_of_training(state)
    step = returned_step(args, state) or state.global_step
    for index, entry in reversed(list(enumerate(state.log_history))):
        is_of_these_weights = entry["step"] == step or (end is not None and index > end)
        if is_of_these_weights and "eval_likelihood_weight" in entry:
            return {name.removeprefix("eval_"): value for name, value in entry.items() if name.startswith("eval_")}
    return {}


def card_settings(
    args: TrainingArguments, names: Iterable[str], model: PreTrainedModel, processor: AddresseeProcessor
) -> dict[str, Any]:
    """The settings that shaped the model: EM's own `names` in `args`, Trainer's main ones, and the rest."""
    settings = {name: getattr(args, name) for name in (*names, *TRAINING_SETTINGS)} | processor.to_dict()
    adapter = model.active_peft_config if is_peft_model(model) else None
    settings["use_lora"] = adapter is not None
    settings["lora_rank"] = getattr(adapter, "r", None)
    settings["addressee_mode"] = getattr(model.config, "addressee_mode", None)
    return {name: value for name, value in settings.items() if name not in NOT_FOR_THE_CARD}


def card_data(table: ExampleTable, validation_examples: int) -> dict[str, int]:
    """The size of the data, by the card's titles."""
    return {
        "Examples": len(table),
        "Conversations": int(conversation_numbers(table.examples).max()) + 1,
        "Examples with a given link": int(table.is_given.sum()),
        "Validation examples": validation_examples,
    }


def card_examples(table: ExampleTable, labels: Labels, count: int) -> list[Example]:
    """The first `count` examples whose label is in the window, each with that as its addressee."""
    rows = np.flatnonzero(labels >= 0)[:count]
    examples = table.take(rows)
    return [example | {"addressee": int(label)} for example, label in zip(examples, labels[rows], strict=True)]


def _end_of_training(state: TrainerState) -> int | None:
    """The place in the log of the entry that Trainer writes when training ends."""
    return max((index for index, entry in enumerate(state.log_history) if "train_runtime" in entry), default=None)
