"""The training curve of an EM run: Figure 4 of the paper, with alpha and the share of labels changed."""

import math
import os
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.files import atomic_write
from ..core.versions import FORMAT_VERSION, check_format_version

_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#d55e00", "#009e73", "#666666"
# Title, axis label, factor, and for each line its key, label and style.
_PANELS: list[tuple[str, str, int, list[tuple[str, str, dict[str, Any]]]]] = [
    ("Responses", "BLEU-4", 1, [("eval_bleu_4", "BLEU-4", {"color": _ORANGE, "marker": "o"})]),
    (
        "Addressees",
        "Accuracy (%)",
        1,
        [
            ("eval_top30_accuracy", "30% most confident", {"color": _BLUE, "marker": "o"}),
            ("eval_accuracy", "All", {"color": _GREEN, "marker": "s"}),
            ("eval_prior_accuracy", "Prior alone", {"color": _ORANGE, "marker": "x", "linestyle": ":"}),
            ("eval_previous_accuracy", "Previous message", {"color": _GREY, "marker": "_", "linestyle": "--"}),
        ],
    ),
    (
        "Gain over the prior",
        "Points of accuracy",
        1,
        [("eval_gain_over_prior", "With its 95% interval", {"color": _GREEN, "marker": "s"})],
    ),
    (
        "Training labels",
        "Share of examples (%)",
        100,
        [
            ("alpha", "Kept (alpha)", {"color": _BLUE, "marker": "o"}),
            ("labels_changed", "Changed", {"color": _ORANGE, "marker": "s"}),
        ],
    ),
]


def plot_history(history: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Draw `history`, the content of `em_history.json`, as a PNG at `path`. Missing values are left out."""
    figure = history_figure(history)
    with atomic_write(path, "wb") as file:
        figure.savefig(file, format="png", dpi=120)


def history_figure(history: Mapping[str, Any]) -> Figure:
    """The figure of `history` that `plot_history` saves, to restyle or to save in another format."""
    check_format_version(history.get("format_version", FORMAT_VERSION), "The EM history")
    rounds = {
        position if row.get("round") is None else row["round"]: row
        for position, row in enumerate(history.get("rounds") or [], start=1)
    }
    figure = Figure(figsize=(14, 3.8), layout="constrained")
    for axes, (title, unit, factor, lines) in zip(figure.subplots(1, len(_PANELS)), _PANELS, strict=True):
        axes.set(title=title, xlabel="EM round", ylabel=unit)
        for key, label, style in lines:
            points = {n: factor * row[key] for n, row in rounds.items() if _is_number(row.get(key))}
            if points:
                axes.plot(list(points), list(points.values()), label=label, markersize=5, **style)
            _draw_intervals(axes, rounds, key, style["color"])
        axes.set_xlim(min(rounds, default=1) - 0.4, max(rounds, default=1) + 0.4)
        _finish(axes)
    return figure


def _draw_intervals(axes: Axes, rounds: Mapping[int, Mapping[str, float]], key: str, color: str) -> None:
    """A bar for each round in which `key` has an interval, and the line at zero to judge it by."""
    bars = [
        (n, row[f"{key}_low"], row[f"{key}_high"]) for n, row in rounds.items() if row.get(f"{key}_low") is not None
    ]
    if bars:
        numbers, lows, highs = zip(*bars, strict=True)
        axes.vlines(numbers, lows, highs, color=color)
        axes.axhline(0, color=_GREY, linewidth=0.8)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _finish(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines:
        axes.grid(axis="y", color="#e6e6e6")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, frameon=False, fontsize=9)
    else:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "Not measured in this run", color=_GREY, ha="center", transform=axes.transAxes)
