"""Writes what an experiment found at the top of its output folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.files import atomic_write
from .comparison import compare, read_histories
from .curves import curves_figure
from .plan import Recipe

RESULTS_FILE = "results.json"
CURVES_FILE = "curves.png"


def write_results(recipes: Sequence[Recipe], folder: Path, baseline: str | None, constant_reply: str) -> dict[str, Any]:
    """Write what `compare` finds as `results.json`, with `curves.png` beside it in `folder`, and return it."""
    results = compare(recipes, baseline, constant_reply)
    with atomic_write(folder / RESULTS_FILE) as file:
        json.dump(results, file, indent=2)
    scores = results["addressees"]["scores"]
    histories = read_histories([recipe for recipe in recipes if "accuracy" in scores.get(recipe.name, ())])
    figure = curves_figure(histories)
    if figure is None:
        (folder / CURVES_FILE).unlink(missing_ok=True)
    else:
        with atomic_write(folder / CURVES_FILE, "wb") as file:
            figure.savefig(file, format="png", dpi=120)
    return results
