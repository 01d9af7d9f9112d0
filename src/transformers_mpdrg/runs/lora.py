"""LoRA through peft: wrapping a model, storing its adapter, and merging it."""

import copy
import json
from pathlib import Path
from types import MethodType
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers.pytorch_utils import Conv1D
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR
from transformers.utils import ADAPTER_CONFIG_NAME, ADAPTER_SAFE_WEIGHTS_NAME, is_peft_available

from ..core.errors import InputError

TABLES = ("addressee_embeddings", "addressee_bias")


def has_adapter(model: Any) -> bool:
    """Whether this is a `PeftModel`."""
    return hasattr(model, "get_base_model")


def with_lora(model: Any, use_lora: bool, rank: int) -> Any:
    """The model to train: with adapters on its linear layers if `use_lora`. A `PeftModel` keeps the ones it has."""
    if getattr(model, "_hf_peft_config_loaded", False):
        raise InputError(
            "This model's adapter was added by transformers, and cannot be merged. "
            "Open the adapter with `load_model`, or wrap the model with peft's `get_peft_model`."
        )
    if has_adapter(model):
        _check_users_adapter(model)
    elif use_lora:
        model = _wrapped(model, rank)
    else:
        return model
    # On the model itself, so that its own save_pretrained and push_to_hub are as safe as the trainer's.
    model.save_pretrained = MethodType(_save_adapter, model)
    return model


def _wrapped(model: Any, rank: int) -> Any:
    if not is_peft_available():
        raise ImportError("use_lora needs peft: pip install 'transformers-mpdrg[lora]'.")
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        task_type="SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        modules_to_save=_tables(model) or None,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    return get_peft_model(model, config)


def _tables(model: Any) -> list[str]:
    names = {name.rpartition(".")[2] for name, _ in model.named_modules()}
    return [table for table in TABLES if table in names]


def _check_users_adapter(model: Any) -> None:
    config, tables = model.active_peft_config, _tables(model)
    if config.is_prompt_learning or list(model.peft_config) != ["default"]:
        raise InputError("The PeftModel must have one adapter, named 'default', of a kind that merges, such as LoRA.")
    # A table that merely has requires_grad set would train, and then be missing from every checkpoint.
    stored = {*(config.modules_to_save or ()), *(getattr(config, "trainable_token_indices", None) or ())}
    for table in tables:
        trains = any(table in name and weight.requires_grad for name, weight in model.named_parameters())
        if not trains or not any(str(name).endswith(table) for name in stored):
            raise InputError(
                f"The PeftModel's {table} is frozen, so it could not learn who is addressed. Give its config "
                f"modules_to_save={tables}, and load a saved adapter with is_trainable=True."
            )


def _save_adapter(model: Any, save_directory: str | Path, *args: Any, **kwargs: Any) -> None:
    type(model).save_pretrained(model, save_directory, *args, **kwargs)
    if kwargs.get("is_main_process", True):
        folder = Path(save_directory)
        model.generation_config.save_pretrained(folder)
        _require_tables(folder, resumable=folder.name.startswith(PREFIX_CHECKPOINT_DIR))


def _require_tables(folder: Path, *, resumable: bool) -> None:
    """Restate a saved adapter so that it cannot be applied to a model without the addressee table.

    peft skips `modules_to_save` that a model lacks, so stock BART would load it and ignore every addressee. It does
    insist on the layers in `trainable_token_indices`, which hold the same two rows. Training cannot use that form
    everywhere (under ZeRO-3 it needs CUDA), so a `resumable` checkpoint keeps the rows under both names.
    """
    config_file, weights_file = folder / ADAPTER_CONFIG_NAME, folder / ADAPTER_SAFE_WEIGHTS_NAME
    config = json.loads(config_file.read_text(encoding="utf-8"))
    tables = [name for name in config.get("modules_to_save") or () if name.endswith(TABLES)]
    # Some kinds of adapter have no such setting, and some users have put it to another use.
    if not tables or config.get("trainable_token_indices", "absent") or not weights_file.exists():
        return
    weights = load_file(weights_file)
    for name in [name for name in weights if name.removesuffix(".weight").endswith(TABLES)]:
        rows = weights[name] if resumable else weights.pop(name)
        weights[name.removesuffix("weight") + "token_adapter.trainable_tokens_delta"] = rows.clone()
    config["modules_to_save"] = [name for name in config["modules_to_save"] if name not in tables] or None
    config["trainable_token_indices"] = {name: [0, 1] for name in tables}
    restated = weights_file.with_suffix(".new")  # the loaded tensors may still be mapped from the file
    save_file(weights, restated, metadata={"format": "pt"})
    restated.replace(weights_file)
    config_file.write_text(json.dumps(config, indent=2, sort_keys=True), encoding="utf-8")


def plain_copy(model: Any, *, merged: bool) -> Any:
    """An ordinary model on the CPU, with the adapter merged in or left out. `model` itself can go on training."""
    on_cpu = {
        id(weight): torch.nn.Parameter(weight.detach().to("cpu", copy=True), weight.requires_grad)
        for weight in model.parameters()
    }
    tuner = copy.deepcopy(model.base_model, on_cpu).cpu()
    return tuner.merge_and_unload() if merged else tuner.unload()
