"""How well confidences tell right answers from wrong ones."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError

CONFIDENCE_BINS = 10


def top_share_accuracy(correct: ArrayLike, confidence: ArrayLike, share: float) -> float:
    """Accuracy, 0 to 100, among the most confident `share` (0 to 1) of `n` answers; NaN when there are none.

    `correct` and `confidence` have shape `(n,)`. Answers tied at the cut count in proportion, so their order does not
    matter. A confidence that is not finite ranks last.
    """
    if not 0 < share <= 1:
        raise InputError(f"share must be above 0 and at most 1, not {share}.")
    right, rank = np.asarray(correct, dtype=float), np.asarray(confidence, dtype=float)
    if right.shape != rank.shape or right.ndim != 1:
        raise InputError(f"correct and confidence need one value an answer, not shapes {right.shape} and {rank.shape}.")
    if not len(right):
        return float("nan")
    rank = np.where(np.isfinite(rank), rank, -np.inf)
    kept = max(1, round(share * len(right)))
    cut = np.partition(rank, -kept)[-kept]
    above = rank > cut
    return float(100 * (right[above].sum() + (kept - above.sum()) * right[rank == cut].mean()) / kept)


def accuracy_by_confidence(correct: ArrayLike, confidence: ArrayLike) -> list[dict[str, float]]:
    """Count, mean confidence and accuracy for each tenth of the confidence range that holds answers.

    Both inputs have shape `(n,)`, with confidences from 0 to 1. All results but `count` run from 0 to 100.
    """
    right, probability = np.asarray(correct, dtype=float), np.asarray(confidence, dtype=float)
    bins = np.minimum((probability * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    return [
        {
            "from": 100 * index / CONFIDENCE_BINS,
            "to": 100 * (index + 1) / CONFIDENCE_BINS,
            "count": int((bins == index).sum()),
            "mean_confidence": float(100 * probability[bins == index].mean()),
            "accuracy": float(100 * right[bins == index].mean()),
        }
        for index in np.unique(bins).tolist()
    ]


def calibration_error(correct: ArrayLike, confidence: ArrayLike) -> float:
    """Expected calibration error, 0 to 100: the gap between confidence and accuracy, averaged over the bins."""
    bins = accuracy_by_confidence(correct, confidence)
    gaps = [abs(row["accuracy"] - row["mean_confidence"]) for row in bins]
    return float(np.average(gaps, weights=[row["count"] for row in bins])) if bins else float("nan")
