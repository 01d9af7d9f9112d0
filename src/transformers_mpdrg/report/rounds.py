"""The rounds of a run as a table, and what they add up to."""

from collections.abc import Mapping
from typing import Any

from ..core.markdown import markdown_table

# For each key of a round's record, the column's title and a template that takes the record.
COLUMNS = {
    "round": ("Round", "{round}"),
    "selected": ("Selected", "{selected}"),
    "alpha": ("Alpha", "{alpha:.2f}"),
    "labels_changed": ("Changed", "{labels_changed:.0%}"),
    "selected_echo": ("Echo, selected (shard)", "{selected_echo:.1f} ({shard_echo:.1f})"),
    "selected_overlap": ("Shared words", "{selected_overlap:.0f} ({shard_overlap:.0f})"),
    "mean_confidence": ("Confidence", "{mean_confidence:.2f}"),
    "marginal_log_likelihood": ("Marginal LL", "{marginal_log_likelihood:.1f}"),
    "eval_perplexity": ("Perplexity", "{eval_perplexity:.1f}"),
    "eval_accuracy": ("Accuracy", "{eval_accuracy:.1f}"),
    "eval_prior_accuracy": ("Prior alone", "{eval_prior_accuracy:.1f}"),
    "eval_gain_over_prior": (
        "Gain (95% interval)",
        "{eval_gain_over_prior:+.1f} ({eval_gain_over_prior_low:+.1f} to {eval_gain_over_prior_high:+.1f})",
    ),
    "eval_top30_accuracy": ("Top 30%", "{eval_top30_accuracy:.1f}"),
    "eval_likelihood_accuracy": ("Likelihood alone", "{eval_likelihood_accuracy:.1f}"),
    "eval_previous_accuracy": ("Previous message", "{eval_previous_accuracy:.1f}"),
    "eval_bleu_4": ("BLEU-4", "{eval_bleu_4:.2f}"),
    "eval_echo": ("Echo, replies", "{eval_echo:.1f}"),
}


def rounds_table(history: Mapping[str, Any]) -> str:
    """A Markdown table of the content of `em_history.json`, aligned to read well in a terminal too."""
    records = history["rounds"]
    shown = {key: column for key, column in COLUMNS.items() if any(record.get(key) is not None for record in records)}
    rows = [[_cell(record, key) for key in shown] for record in records]
    return markdown_table([title for title, _ in shown.values()], rows)


def _cell(record: Mapping[str, Any], key: str) -> str:
    if key == "labels_changed" and record.get("labels_kept"):
        return "kept"
    _, template = COLUMNS[key]
    return "" if record.get(key) is None else template.format_map(record)


def verdict(history: Mapping[str, Any]) -> str:
    """Which round a finished run returned, and whether its model finds addressees better than the prior alone."""
    number = history.get("returned_round")
    if number is None:
        return ""
    record = history["rounds"][number - 1]
    returned = f"The model is that of round {number} of {len(history['rounds'])}."
    if record.get("eval_gain_over_prior") is None:
        return f"{returned} Validation had no links to tell whether it finds addressees better than the prior alone."
    if record["eval_gain_over_prior_low"] > 0:
        judgement = "so the model helps"
    elif record["eval_gain_over_prior_high"] < 0:
        judgement = "so the model hurts: lower likelihood_weight"
    else:
        judgement = "so no gain is shown"
    return (
        f"{returned} It finds the addressee of {record['eval_accuracy']:.1f}% of {record['eval_labelled_examples']:,} "
        f"validation replies, and the prior alone {record['eval_prior_accuracy']:.1f}%. The 95% interval of the gain "
        f"is {record['eval_gain_over_prior_low']:+.1f} to {record['eval_gain_over_prior_high']:+.1f}, {judgement}."
    )
