"""Who replies to what in a group chat, and how to answer a chosen message.

Importing this package registers its model, processor and pipelines with transformers. With `MPDRG_LAZY_IMPORT=1` that
waits until one of the names below is used, so that reading a chat does not cost an import of torch.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .models.versions import __version__

if TYPE_CHECKING:
    pass

_HOMES = {
    "ChatError": "chat.errors",
    "load_chat": "chat.loading",
    "save_chat": "chat.saving",
    "DiscourseParser": "parsing.parser",
}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


if os.environ.get("MPDRG_LAZY_IMPORT") != "1":
    pass
