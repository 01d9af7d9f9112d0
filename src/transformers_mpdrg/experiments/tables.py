"""The content of `results.json` as Markdown tables."""

from collections.abc import Mapping
from typing import Any

from ..core.markdown import markdown_table
from .published import PUBLISHED_TEST_SIZE, RESPONSE_METRICS

_ADDRESSEE_MEASURES = {
    "accuracy": "Accuracy",
    "top30_accuracy": "Top 30%",
    "likelihood_accuracy": "Likelihood alone",
    "likelihood_top30_accuracy": "Its top 30%",
    "prior_accuracy": "Prior alone",
    "perplexity": "Perplexity",
    "addressee_gain": "Addressee gain",
}
# One system's interval for each metric.
Scores = Mapping[str, Mapping[str, float]]


def results_tables(results: Mapping[str, Any]) -> str:
    """The tables of an experiment's `results`, each under a line that says what it holds."""
    parts = ["Brackets hold 95% bootstrap intervals over the test examples. Round is the one whose model was tested."]
    parts += [f"**Warning:** {warning}" for warning in results["warnings"]]
    rounds = {
        name: f"{run['returned_round']} of {run['rounds']}"
        for name, run in results["runs"].items()
        if run["returned_round"]
    }
    if responses := results["responses"]:
        parts.append(f"Responses, on {results['examples']:,} examples (`{responses['signature']}`):")
        parts.append(
            _beside_published(results, rounds) if results["published"] else _table(responses["scores"], rounds)
        )
        if results["published"] and results["examples"] != PUBLISHED_TEST_SIZE:
            parts.append(
                f"The paper's figures are on the benchmark's {PUBLISHED_TEST_SIZE:,} test examples and ours are not, "
                "so they cannot be compared."
            )
        parts += _differences(responses, rounds)
    addressees = results["addressees"]
    parts.append(
        f"Addressees, on the {addressees['examples']:,} examples that offer a choice. Addressee gain is how many nats "
        f"worse the true response scores under a wrong addressee. Perplexity is a token's, on {results['examples']:,}:"
    )
    parts.append(_table(addressees["scores"], rounds))
    if any(addressees["differences"].values()):
        parts += _differences(addressees, rounds)
    return "\n\n".join(parts)


def _differences(part: Mapping[str, Any], rounds: Mapping[str, str]) -> list[str]:
    return [f"Paired differences from {part['baseline']}:", _table(part["differences"], rounds, signed=True)]


def _cell(scores: Scores, metric: str, *, signed: bool = False) -> str:
    if metric not in scores:
        return ""
    sign = "+" if signed else ""
    decimals = 1 if metric.endswith(("accuracy", "perplexity")) else 2
    value, low, high = (f"{scores[metric][key]:{sign}z.{decimals}f}" for key in ("value", "low", "high"))
    return f"{value} [{low}, {high}]"


def _table(systems: Mapping[str, Scores], rounds: Mapping[str, str], *, signed: bool = False) -> str:
    titles = RESPONSE_METRICS | {"echo": "Echo, %"} | _ADDRESSEE_MEASURES
    metrics = [metric for metric in titles if any(metric in scores for scores in systems.values())]
    rows = []
    for name, scores in systems.items():
        if scores:
            rows.append([name, *(_cell(scores, metric, signed=signed) for metric in metrics), rounds.get(name, "")])
    return markdown_table(["System", *(titles[metric] for metric in metrics), "Round"], rows)


def _beside_published(results: Mapping[str, Any], rounds: Mapping[str, str]) -> str:
    """The table of responses in the order of the paper's, with its figure beside each of ours."""
    systems = results["responses"]["scores"]
    published_as = results["published_as"]
    header = ["System"]
    for title in RESPONSE_METRICS.values():
        header += [title, "paper"]
    rows = [_paired_row(name, ours, {}, rounds.get(name)) for name, ours in systems.items() if name not in published_as]
    for title, published in results["published"].items():
        names = [name for name in systems if published_as.get(name) == title]
        rows += [_paired_row(f"{name} ({title})", systems[name], published, rounds.get(name)) for name in names]
        if not names:
            rows.append(_paired_row(f"{title}, as published", {}, published, None))
    return markdown_table([*header, "Round"], rows)


def _paired_row(title: str, ours: Scores, published: Mapping[str, float], returned: str | None) -> list[str]:
    row = [title]
    for metric in RESPONSE_METRICS:
        row += [_cell(ours, metric), f"{published[metric]:.2f}" if published else ""]
    return [*row, returned or ""]
