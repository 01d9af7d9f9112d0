"""Turns posteriors [examples, window + 2] into labels and chooses which to train on.

Validation links set the two numbers that this depends on: the likelihood's weight, and alpha.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.candidates import Mask
from ..core.errors import InputError
from ..core.windows import NEW_THREAD, OUTSIDE_WINDOW
from ..data.corpus import UNKNOWN, Labels, RowIndices
from ..models.posterior import Scores, log_posterior, log_sum

Selector = Callable[[Scores, float, np.random.Generator], tuple[ArrayLike, ArrayLike]]
# Confidences are compared to this many places, so that the last bits of a sum seldom reorder equals.
DECIMALS = 6
WEIGHTS_TO_TRY = np.round(np.concatenate([np.arange(0, 0.5, 0.025), np.arange(0.5, 1.51, 0.1)]), 3)
ALPHAS_TO_TRY = np.linspace(0.01, 1, 100).round(2)
# The likelihood-ratio statistic that noise stays under 19 times in 20: chi-squared with one degree of freedom.
NOISE_LEVEL = 3.84


@dataclass(frozen=True)
class TopShare:
    """The paper's selector: label every example, and keep the share `alpha` that the posterior is surest of.

    Args:
        hard: Whether a label is the most probable candidate. Otherwise it is drawn from the posterior.
        new_thread: Whether "new thread" is a label to train on.
    """

    hard: bool = True
    new_thread: bool = False

    def __call__(self, posterior: Scores, alpha: float, rng: np.random.Generator) -> tuple[Labels, Mask]:
        labels, confidence = choose_labels(posterior, None if self.hard else rng)
        trainable = can_train_on(labels, self.new_thread)
        # An example with one candidate is certain, and would push out those that the model really is sure of.
        competes = trainable & has_choice(posterior)
        keep = trainable & ~competes
        keep[most_confident(np.where(competes, confidence, np.nan), alpha)] = True
        return labels, keep


def apply_selector(
    selector: Selector, posterior: Scores, alpha: float, rng: np.random.Generator
) -> tuple[Labels, Mask]:
    """What `selector` returns, checked. It is not shown examples whose scoring failed, which get `UNKNOWN`.

    Args:
        selector: Returns a label and a flag for each example. A label is a column of the posterior, from either end.
        posterior: Log-probabilities, NaN in a row where scoring failed.
        alpha: The share to keep.
        rng: The same on every rank.
    """
    labels = np.full(len(posterior), UNKNOWN, dtype=np.int16)
    keep = np.zeros(len(posterior), dtype=bool)
    scored = ~np.isnan(posterior).any(axis=1)
    if not scored.any():
        return labels, keep
    shown = posterior[scored]
    count, width = shown.shape
    columns, flags = map(np.asarray, selector(shown.copy(), alpha, rng))
    if columns.shape != (count,) or flags.shape != (count,) or columns.dtype.kind not in "iu" or flags.dtype != bool:
        raise InputError(f"The selector must return {count} integer labels and {count} booleans, one for each example.")
    if (columns < OUTSIDE_WINDOW).any() or (columns >= width).any():
        raise InputError(f"The selector returned a label outside {OUTSIDE_WINDOW} to {width - 1}. A label is a column.")
    if np.isneginf(shown[np.arange(count), columns])[flags].any():
        raise InputError("The selector kept a label whose log-posterior is minus infinity, which is no candidate.")
    columns = columns.astype(np.int64)
    labels[scored] = np.where(columns < width + OUTSIDE_WINDOW, columns, columns - width)
    keep[scored] = flags
    return labels, keep


def choose_labels(log_probs: Scores, rng: np.random.Generator | None = None) -> tuple[Labels, Scores]:
    """Each example's label and confidence: the best option, or with `rng` one drawn from the posterior.

    The confidence is the best option's probability either way, so that selection does not bias the draw. A tie goes to
    the latest message. Where scoring failed the label is `UNKNOWN` and the confidence NaN.
    """
    failed = np.isnan(log_probs).any(axis=1)
    scores = log_probs if rng is None else log_probs + rng.gumbel(size=log_probs.shape)
    window = log_probs.shape[1] - 2
    latest_first = np.array([*reversed(range(window)), NEW_THREAD, OUTSIDE_WINDOW])
    labels = latest_first[scores[:, latest_first].argmax(axis=1)]
    return np.where(failed, UNKNOWN, labels).astype(np.int16), np.exp(log_probs.max(axis=1))


def can_train_on(labels: Labels, new_thread_candidate: bool) -> Mask:
    """The labels that training can use: a position in the window, or `NEW_THREAD` if that is a candidate."""
    return labels >= (NEW_THREAD if new_thread_candidate else 0)


def has_choice(log_probs: Scores) -> Mask:
    """The examples with more than one possible addressee."""
    return np.isfinite(log_probs).sum(axis=1) > 1


def most_confident(confidence: Scores, alpha: float) -> RowIndices:
    """The positions of the top `alpha` share, in rising order. Ties go to the earlier; NaN is never chosen."""
    valid = np.flatnonzero(np.isfinite(confidence))
    ranked = valid[np.argsort(-confidence[valid].round(DECIMALS), kind="stable")]
    count = math.ceil(round(alpha * len(valid), DECIMALS))
    return np.sort(ranked[:count])


def fit_likelihood_weight(log_prior: Scores, log_likelihood: Scores, gold: Mask) -> float:
    """The weight under which the given links are most probable, shrunk towards 0 as far as that may be noise.

    Args:
        log_prior: [examples, window + 2].
        log_likelihood: In the same shape.
        gold: True at every given parent.
    """

    def log_probability_of_links(weight: float) -> float:
        posterior = log_posterior(log_prior, log_likelihood, weight)
        of_links = log_sum(np.where(gold, posterior, -np.inf))
        return float(of_links[np.isfinite(of_links)].sum())

    best = float(max(WEIGHTS_TO_TRY, key=log_probability_of_links))
    statistic = 2 * (log_probability_of_links(best) - log_probability_of_links(0.0))
    if statistic <= NOISE_LEVEL:
        return 0.0
    return round(best * (1 - NOISE_LEVEL / statistic), 3)


def fit_alpha(
    selector: Selector, posterior: Scores, gold: Mask, target: float, rng: np.random.Generator
) -> float | None:
    """The largest alpha at which the kept labels are right more often than `target`: 0 if none is, None with no links.

    Args:
        selector: The E-step's selector.
        posterior: Log-probabilities [examples, window + 2].
        gold: True at every given parent.
        target: An accuracy from 0 to 1.
        rng: For the selector.
    """
    counts = gold.any(axis=1) & has_choice(posterior)
    posterior, gold = posterior[counts], gold[counts]
    rows = np.arange(len(gold))
    if isinstance(selector, TopShare):  # which keeps a prefix of one ranking, so that every share can be tried at once
        labels, confidence = choose_labels(posterior)
        competes = can_train_on(labels, selector.new_thread)
        correct = gold[rows, labels]
        return largest_accurate_share(correct[competes], confidence[competes], target) if competes.any() else None
    for alpha in ALPHAS_TO_TRY[::-1].tolist():
        labels, keep = apply_selector(selector, posterior, alpha, rng)
        if keep.any() and gold[rows, labels][keep].mean() > target:
            return alpha
    return 0.0 if len(gold) else None


def largest_accurate_share(correct: Mask, confidence: Scores, target: float) -> float:
    """The largest share of examples, most confident first, whose accuracy is over `target`; 0 if there is none."""
    kept = np.arange(1, len(correct) + 1)
    accuracy = correct[np.argsort(-confidence, kind="stable")].cumsum() / kept
    return float(kept[accuracy > target].max(initial=0) / max(len(correct), 1))
