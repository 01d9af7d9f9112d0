"""Tells from a checkpoint's name which kind of model it is."""

import os
from functools import partial
from typing import Any

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, PreTrainedConfig

from ..core.errors import InputError
from ..hub.remote_code import declare_pipelines
from .adapters import adapter_base, load_merged
from .backbones.bart import EmbeddingBackbone
from .backbones.base import Backbone
from .backbones.causal import PromptBackbone
from .configuration import AddresseeBartConfig

BACKBONES: dict[str, type[Backbone]] = {EmbeddingBackbone.name: EmbeddingBackbone, PromptBackbone.name: PromptBackbone}
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


def hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those of `from_pretrained`'s options that say where to find files."""
    return {name: options[name] for name in HUB_OPTIONS if name in options}


def find_backbone(name_or_path: str, **options: Any) -> type[Backbone]:
    """The backbone that can drive this checkpoint."""
    if base := adapter_base(name_or_path, **hub_options(options)):
        return find_backbone(base[0], **options | base[1])
    try:
        settings, _ = PreTrainedConfig.get_config_dict(name_or_path, **hub_options(options))
    except OSError as error:
        if os.path.exists(name_or_path):
            raise
        reason = str(error).partition("\n")[0]
        raise OSError(f"There is no folder {name_or_path}, nor could it be fetched from the Hub: {reason}") from error
    if not settings:
        raise InputError(f"{name_or_path} has no config.json. Name a model on the Hub, or a folder that holds one.")
    if AddresseeBartConfig.can_load(settings.get("model_type")):
        return EmbeddingBackbone
    trust = bool(options.get("trust_remote_code"))
    config = AutoConfig.from_pretrained(name_or_path, trust_remote_code=trust, **hub_options(options))
    causal = type(config) in MODEL_FOR_CAUSAL_LM_MAPPING or "AutoModelForCausalLM" in settings.get("auto_map", {})
    masked = any(name.endswith("ForMaskedLM") for name in config.architectures or [])
    if config.is_encoder_decoder or masked or not causal:
        raise InputError(
            f"{name_or_path} is a {config.model_type} model, which is not supported. Use BART (facebook/bart-base) "
            "or a causal model (HuggingFaceTB/SmolLM2-135M-Instruct, openai-community/gpt2)."
        )
    return PromptBackbone


def load_model(name_or_path: str | os.PathLike[str], **options: Any) -> Any:
    """Load BART as `AddresseeBartForConditionalGeneration`, and a causal model as it is, by name or folder.

    A LoRA adapter or checkpoint comes back merged into its base. `options` go to the model's `from_pretrained`.
    """
    name, where = os.fspath(name_or_path), hub_options(options)
    if base := adapter_base(name, **where):
        return load_merged(name, partial(load_model, base[0], **options | base[1]), **where)
    model = find_backbone(name, **options).load_model(name, **options)
    declare_pipelines(model.config)
    return model
