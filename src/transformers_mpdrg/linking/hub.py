"""Fetching a model to link with, and uploading a parser."""

import importlib
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub import HfApi

from ..hub.privacy import require_private
from ..parsing.network.structure import StructureModel

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_CARD = """---
library_name: transformers-mpdrg
tags:
- discourse-parsing
---

# {name}

This parser links each message of a group chat to the one that it answers. It needs the package `transformers-mpdrg`.

```bash
mpdrg parse my-chat.zip --parser {name} -o threads.jsonl
```
"""


def open_model(model: "str | os.PathLike[str] | PreTrainedModel", device: str | None) -> "PreTrainedModel":
    """The model in eval mode, on `device`. Without one, a model that is named goes to a GPU if there is one."""
    import torch

    from ..models.loading import load_model

    if isinstance(model, str | os.PathLike):
        # So that a checkpoint's tokenizer opens with no question about remote code.
        importlib.import_module("..pipelines.registration", __package__)
        device = device or str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    loaded = load_model(model) if isinstance(model, str | os.PathLike) else model
    return (loaded.to(device) if device else loaded).eval()


def push_parser(structure: StructureModel, repo_id: str, private: bool, token: str | bool | None) -> str:
    """Upload a parser in one commit, with a card unless the repository has one."""
    api = HfApi(token=token)
    if private:
        require_private(repo_id, token)
    name = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    with tempfile.TemporaryDirectory() as folder:
        structure.save_pretrained(folder)
        if "README.md" not in api.list_repo_files(name):
            Path(folder, "README.md").write_text(_CARD.format(name=name), encoding="utf-8")
        return api.upload_folder(repo_id=name, folder_path=folder, commit_message="Upload the parser").commit_url
