"""What the fork server of `processes` does once, to spare each of its children the time."""

import importlib
from contextlib import suppress

from transformers.conversion_mapping import get_checkpoint_conversion_mapping

for name in (
    "transformers_mpdrg.recipes.run",
    "transformers.models.llama.modeling_llama",
    "matplotlib.figure",
    "pytest",
    "peft",
):
    with suppress(ImportError):
        importlib.import_module(name)
get_checkpoint_conversion_mapping("bart")
with suppress(ImportError):
    importlib.import_module("deepspeed.ops").__compatible_ops__  # noqa: B018 (the first look runs the C++ compiler)
