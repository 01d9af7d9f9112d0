"""Seeded percentile bootstrap intervals. Systems share their resamples, so differences between them are paired."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from .java import missing_java
from .responses import corpus_scores, sentence_statistics, signature, tokenize_systems


class Interval(TypedDict):
    """An estimate on the whole sample, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def response_intervals(
    systems: Mapping[str, Iterable[str]],
    references: Iterable[str],
    *,
    baseline: str | None = None,
    meteor: bool = True,
    num_samples: int = 1000,
    seed: int = 0,
) -> dict[str, Any]:
    """Corpus BLEU, ROUGE-L and METEOR of several systems, with intervals.

    Returns `{"scores": {system: {metric: Interval}}, "differences": ..., "signature": ...}`. `differences` has the same
    shape, holds each other system minus `baseline`, and is empty without one. METEOR is left out where
    `response_metrics` would give None.
    """
    if not systems or (baseline is not None and baseline not in systems):
        raise InputError(f"Give at least one system, and a baseline among them: {baseline!r}, {list(systems)}.")
    java = meteor and not missing_java()
    statistics = sentence_statistics(*tokenize_systems(list(systems.values()), references, java=java), meteor=java)
    draws = corpus_scores(_resampled_totals(statistics, num_samples, seed))
    scores = {name: {metric: draws[metric][:, index] for metric in draws} for index, name in enumerate(systems)}
    return {
        "scores": {name: {metric: _interval(row[metric]) for metric in row} for name, row in scores.items()},
        "differences": {
            name: {metric: _interval(row[metric] - scores[baseline][metric]) for metric in row}
            for name, row in scores.items()
            if baseline is not None and name != baseline
        },
        "signature": f"{signature(java)}|bootstrap:{num_samples}|seed:{seed}",
    }


def mean_interval(
    values: ArrayLike, *, baseline: ArrayLike | None = None, num_samples: int = 1000, seed: int = 0
) -> Interval:
    """The mean of `values`, shape `(n,)`, in their own unit; with `baseline`, on the same items, the difference."""
    ones = np.ones(np.shape(values))
    other = None if baseline is None else (baseline, ones)
    return ratio_interval(values, ones, baseline=other, num_samples=num_samples, seed=seed)


def ratio_interval(
    numerators: ArrayLike,
    denominators: ArrayLike,
    *,
    baseline: tuple[ArrayLike, ArrayLike] | None = None,
    transform: Callable[[np.ndarray], np.ndarray] = np.asarray,
    num_samples: int = 1000,
    seed: int = 0,
) -> Interval:
    """`transform(sum(numerators) / sum(denominators))` over items of shape `(n,)`.

    For perplexity, pass each response's summed negative log-likelihood, its token count, and `transform=np.exp`. With
    `baseline`, another system's numerators and denominators on the same items, the result is the difference.
    """
    columns = [np.asarray(column, dtype=float) for column in (numerators, denominators, *(baseline or ()))]
    shapes = [column.shape for column in columns]
    if len(set(shapes)) > 1 or columns[0].ndim != 1 or not columns[0].size:
        raise InputError(f"An interval needs one value an item in every input, and at least one item, not {shapes}.")
    totals = _resampled_totals(np.stack(columns, axis=1)[None], num_samples, seed)[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = transform(totals[:, 0::2] / totals[:, 1::2])
    return _interval(ratios[:, 0] if baseline is None else ratios[:, 0] - ratios[:, 1])


def _resampled_totals(statistics: np.ndarray, num_samples: int, seed: int) -> np.ndarray:
    """Sums over the items of `(systems, items, columns)`: first the sample itself, then each resample."""
    if num_samples < 1:
        raise InputError(f"num_samples must be at least 1, not {num_samples}.")
    random, size = np.random.default_rng(seed), statistics.shape[1]
    weights = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(num_samples))
    return np.stack([statistics.sum(axis=1), *(weight.astype(float) @ statistics for weight in weights)])


def _interval(draws: np.ndarray) -> Interval:
    low, high = np.nanpercentile(draws[1:], [2.5, 97.5])
    return {"value": float(draws[0]), "low": float(low), "high": float(high)}
