"""The training curves of several runs in one picture."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_PANELS = {"eval_likelihood_accuracy": "Likelihood alone", "eval_accuracy": "Posterior"}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv"


def curves_figure(histories: Mapping[str, Mapping[str, Any]]) -> Figure | None:
    """Validation addressee accuracy by round, from each run's history by its name. None if no run measured it."""
    measured = {name: history for name, history in histories.items() if _points(history, "eval_accuracy")}
    if not measured:
        return None
    baselines = {value for each in measured.values() for value in _points(each, "eval_previous_accuracy").values()}
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), _PANELS.items(), strict=True):
        for index, (name, history) in enumerate(measured.items()):
            points = _points(history, key)
            colour = _COLOURS[index % len(_COLOURS)]
            marker = _MARKERS[index % len(_MARKERS)]
            axes.plot(list(points), list(points.values()), label=name, color=colour, marker=marker, markersize=5)
        for index, value in enumerate(sorted(baselines)):
            axes.axhline(value, color="#666666", linestyle="--", label=None if index else "previous message")
        axes.set(title=title, xlabel="Round")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e6e6e6")
    figure.axes[0].set_ylabel("Validation addressee accuracy (%)")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _points(history: Mapping[str, Any], key: str) -> dict[int, float]:
    return {record["round"]: record[key] for record in history["rounds"] if record.get(key) is not None}
