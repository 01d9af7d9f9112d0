"""Pages, plots and cards for people to read."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .curve import history_figure, plot_history

__all__ = ["history_figure", "plot_history"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that writing a thread page does not wait for matplotlib.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".curve", __name__), name)
