"""The content of `results.json` as Markdown tables."""

from collections.abc import Mapping, Sequence
from typing import Any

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
Scores = Mapping[str, Mapping[str, Mapping[str, float]]]


def results_tables(results: Mapping[str, Any]) -> str:
    """The tables, each under a line that says what it holds."""
    parts = ["Brackets hold 95% bootstrap intervals over the test examples."]
    if responses := results["responses"]:
        parts.append(f"Responses, on {results['examples']:,} examples (`{responses['signature']}`):")
        parts.append(_beside_published(results) if results["published"] else _table(responses["scores"]))
        if results["published"] and results["examples"] != PUBLISHED_TEST_SIZE:
            parts.append(
                f"The paper's figures are on the benchmark's {PUBLISHED_TEST_SIZE:,} test examples and ours are not, "
                "so they cannot be compared."
            )
        parts += [f"Paired differences from {responses['baseline']}:", _table(responses["differences"], "+")]
    addressees = results["addressees"]
    parts.append(
        f"Addressees, on the {addressees['examples']:,} examples that offer a choice. Addressee gain is how many nats "
        f"worse the true response scores under a wrong addressee. Perplexity is a token's, on {results['examples']:,}:"
    )
    parts.append(_table(addressees["scores"]))
    if any(addressees["differences"].values()):
        parts += [f"Paired differences from {addressees['baseline']}:", _table(addressees["differences"], "+")]
    return "\n\n".join(parts)


def _cell(scores: Mapping[str, Mapping[str, float]], metric: str, sign: str = "") -> str:
    if metric not in scores:
        return ""
    style = f"{sign}z.{1 if metric.endswith(('accuracy', 'perplexity')) else 2}f"
    value, low, high = (format(scores[metric][key], style) for key in ("value", "low", "high"))
    return f"{value} [{low}, {high}]"


def _table(scores: Scores, sign: str = "") -> str:
    titles = RESPONSE_METRICS | _ADDRESSEE_MEASURES
    metrics = [metric for metric in titles if any(metric in row for row in scores.values())]
    rows = [[name, *(_cell(row, metric, sign) for metric in metrics)] for name, row in scores.items() if row]
    return _markdown([["System", *(titles[metric] for metric in metrics)], *rows])


def _beside_published(results: Mapping[str, Any]) -> str:
    scores, published, published_as = results["responses"]["scores"], results["published"], results["published_as"]

    def line(title: str, ours: Mapping[str, Any], theirs: Mapping[str, float]) -> list[str]:
        pairs = ((_cell(ours, metric), f"{theirs[metric]:.2f}" if theirs else "") for metric in RESPONSE_METRICS)
        return [title, *(cell for pair in pairs for cell in pair)]

    rows = [["System", *(cell for title in RESPONSE_METRICS.values() for cell in (title, "paper"))]]
    rows += [line(name, ours, {}) for name, ours in scores.items() if name not in published_as]
    for title, theirs in published.items():
        names = [name for name in scores if published_as.get(name) == title]
        rows += [line(f"{name} ({title})", scores[name], theirs) for name in names]
        if not names:
            rows.append(line(f"{title}, as published", {}, theirs))
    return _markdown(rows)


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    lines = [[name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows]
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
