"""Opens a LoRA adapter's folder or repository as an ordinary model."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import GenerationConfig
from transformers.utils import ADAPTER_CONFIG_NAME, GENERATION_CONFIG_NAME, cached_file, is_peft_available

from ..core.errors import InputError

# Where a run keeps a base model that exists nowhere else, beside its checkpoints and its adapter.
BASE_FOLDER = "lora_base"


def is_hub_name(name_or_path: str | None) -> bool:
    """Whether this could name a repository on the Hub, and is no local path."""
    name = name_or_path or ""
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)) and not os.path.exists(name)


def find_file(name_or_path: str, filename: str, **where: Any) -> str | None:
    """The local path of a checkpoint's file, or None if it has none."""
    if not (os.path.isdir(name_or_path) or is_hub_name(name_or_path)):
        raise FileNotFoundError(f"There is no folder {name_or_path}. Name a model's folder, or a model on the Hub.")
    quiet = ("missing_entries", "connection_errors", "gated_repo")
    return cached_file(name_or_path, filename, **{f"_raise_exceptions_for_{kind}": False for kind in quiet}, **where)


def adapter_base(name_or_path: str, **where: Any) -> tuple[str, dict[str, Any]] | None:
    """The name of an adapter's base model and the options that find it; None for a checkpoint that is no adapter."""
    path = find_file(name_or_path, ADAPTER_CONFIG_NAME, **where)
    if path is None:
        return None
    settings = json.loads(Path(path).read_text(encoding="utf-8"))
    base = settings.get("base_model_name_or_path") or ""
    beside = Path(path).absolute().parent.with_name(BASE_FOLDER)
    if Path(base).name == BASE_FOLDER and beside.is_dir():  # the run folder may have moved
        base = str(beside)
    if not base or (os.path.isabs(base) and not os.path.isdir(base)):
        raise InputError(
            f"{name_or_path} is an adapter for {base or 'an unnamed model'}, which is not here. Set "
            f"base_model_name_or_path in its {ADAPTER_CONFIG_NAME}, or load the merged model at the top of the run."
        )
    return base, {**where, "subfolder": "", "revision": settings.get("revision") or "main"}


@contextmanager
def expecting_spare_tables() -> Iterator[None]:
    """Keep peft from warning that a training checkpoint holds the addressee table under two names."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Found unexpected adapter keys: \[('[\w.]*addressee_[\w.]*',? ?)+\] while")
        yield


def load_merged(name_or_path: str, load_base: Callable[..., Any], **where: Any) -> Any:
    """Load the base with `load_base`, and merge the adapter into it."""
    if is_peft_available():  # in this form, transformers does not take peft for a requirement of the remote code
        from peft import PeftModel, load_peft_weights
    else:
        raise ImportError(
            f"{name_or_path} is a LoRA adapter, which needs peft: pip install 'transformers-mpdrg[lora]'."
        )
    # Stock BART's configuration cannot say which mode the adapter was trained in, but only one mode has this bias.
    shared = any("addressee_bias" in name for name in load_peft_weights(name_or_path, device="cpu", **where))
    base = load_base(**{"addressee_mode": "shared"} if shared else {})
    with expecting_spare_tables():
        model = PeftModel.from_pretrained(base, name_or_path, torch_device="cpu", **where).merge_and_unload()
    if find_file(name_or_path, GENERATION_CONFIG_NAME, **where):
        model.generation_config = GenerationConfig.from_pretrained(name_or_path, **where)
    model.name_or_path = model.config.name_or_path = name_or_path
    return model.requires_grad_(True)
