"""The rounds of a run as a table."""

from collections.abc import Mapping
from typing import Any

COLUMNS = {
    "round": ("Round", "d"),
    "selected": ("Selected", "d"),
    "alpha": ("Alpha", ".2f"),
    "labels_changed": ("Changed", ".0%"),
    "mean_confidence": ("Confidence", ".2f"),
    "marginal_log_likelihood": ("Marginal LL", ".1f"),
    "eval_perplexity": ("Perplexity", ".1f"),
    "eval_accuracy": ("Accuracy", ".1f"),
    "eval_top30_accuracy": ("Top 30%", ".1f"),
    "eval_likelihood_accuracy": ("Likelihood alone", ".1f"),
    "eval_previous_accuracy": ("Previous message", ".1f"),
    "eval_bleu_4": ("BLEU-4", ".2f"),
}


def rounds_table(history: Mapping[str, Any]) -> str:
    """A Markdown table of the content of `em_history.json`, aligned to read well in a terminal too."""
    records = history["rounds"]
    columns = [
        [title, *("" if record.get(key) is None else format(record[key], style) for record in records)]
        for key, (title, style) in COLUMNS.items()
        if any(record.get(key) is not None for record in records)
    ]
    aligned = []
    for title, *cells in columns:
        width = max(map(len, (title, *cells)))
        aligned.append([title.rjust(width), "-" * (width - 1) + ":", *(cell.rjust(width) for cell in cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*aligned, strict=True))
