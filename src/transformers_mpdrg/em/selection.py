"""Turns posteriors [examples, window + 2] into labels and chooses which to train on.

Validation links set the two numbers that this depends on: the likelihood's weight, and alpha.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import InputError
from ..core.windows import NEW_THREAD, OUTSIDE_WINDOW
from ..data.table import UNKNOWN, Labels, RowIndices
from ..linking.candidates import Mask
from ..linking.posterior import Scores, log_posterior, log_sum

Selector = Callable[[Scores, float, np.random.Generator], tuple[ArrayLike, ArrayLike]]
Strata = NDArray[np.integer]  # a number for each example, equal among those that compete with each other
# Fewer given links than this say too little to judge labels, or to set alpha or the weight by.
ENOUGH_LINKS = 20
# Confidences are compared to this many places, so that the last bits of a sum seldom reorder equals.
DECIMALS = 6
WEIGHTS_TO_TRY = np.round(np.concatenate([np.arange(0, 0.5, 0.025), np.arange(0.5, 1.51, 0.1)]), 3)
ALPHAS_TO_TRY = np.linspace(0.01, 1, 100).round(2)
# The likelihood-ratio statistic that noise stays under 19 times in 20: chi-squared with one degree of freedom.
NOISE_LEVEL = 3.84


@dataclass(frozen=True)
class TopShare:
    """The paper's selector: label every example, and keep the share `alpha` that the posterior is surest of.

    A label is the most probable candidate if `hard`, and is otherwise drawn from the posterior. With `strata`, each
    stratum keeps that share of its own examples.
    """

    hard: bool = True
    new_thread: bool = False

    def __call__(
        self, posterior: Scores, alpha: float, rng: np.random.Generator, strata: Strata | None = None
    ) -> tuple[Labels, Mask]:
        labels, confidence = choose_labels(posterior, None if self.hard else rng)
        trainable = can_train_on(labels, self.new_thread)
        # An example with one candidate is certain, and would push out those that the model really is sure of.
        competes = trainable & has_choice(posterior)
        keep = trainable & ~competes
        keep[most_confident(np.where(competes, confidence, np.nan), alpha, strata)] = True
        return labels, keep


def apply_selector(
    selector: Selector, posterior: Scores, alpha: float, rng: np.random.Generator, strata: Strata | None = None
) -> tuple[Labels, Mask]:
    """What `selector` returns, checked. A label is a column of the posterior, counted from either end.

    The selector is not shown the examples whose scoring failed, which get `UNKNOWN`. Only `TopShare` takes `strata`.
    """
    labels = np.full(len(posterior), UNKNOWN, dtype=np.int16)
    keep = np.zeros(len(posterior), dtype=bool)
    scored = ~np.isnan(posterior).any(axis=1)
    if not scored.any():
        return labels, keep
    shown = posterior[scored]
    count, width = shown.shape
    if isinstance(selector, TopShare) and strata is not None:
        selector = partial(selector, strata=strata[scored])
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


def most_probable(log_probs: Scores) -> Labels:
    """Each example's best option."""
    return choose_labels(log_probs)[0]


def is_correct(labels: Labels, gold: Mask) -> Mask:
    """Whether each label is one of its example's given parents."""
    return gold[np.arange(len(gold)), labels] & (labels != UNKNOWN)


def can_train_on(labels: Labels, new_thread_candidate: bool) -> Mask:
    """The labels that training can use: a position in the window, or `NEW_THREAD` if that is a candidate."""
    return labels >= (NEW_THREAD if new_thread_candidate else 0)


def has_choice(log_probs: Scores) -> Mask:
    """The examples with more than one possible addressee."""
    return np.isfinite(log_probs).sum(axis=1) > 1


def stratify(posterior: Scores, copying_levels: NDArray[np.integer]) -> Strata:
    """Group examples by their number of candidates and by how far the response copies its context.

    In one ranking a guess between two would beat real evidence among eight, and a copy would beat an answer.
    """
    candidates = np.isfinite(posterior[:, :OUTSIDE_WINDOW]).sum(axis=1)
    return copying_levels * posterior.shape[1] + candidates


def ranking(confidence: Scores, strata: Strata | None = None) -> RowIndices:
    """Positions, most confident first. With `strata`, every start of the ranking has its share of each stratum."""
    ranked = np.argsort(-confidence.round(DECIMALS), kind="stable")
    if strata is None:
        return ranked
    quantile = np.zeros(len(ranked))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata[ranked] == stratum)
        quantile[members] = (np.arange(len(members)) + 0.5) / len(members)
    return ranked[np.argsort(quantile, kind="stable")]


def most_confident(confidence: Scores, alpha: float, strata: Strata | None = None) -> RowIndices:
    """The positions of the top `alpha` share, in rising order. Ties go to the earlier; NaN is never chosen."""
    valid = np.flatnonzero(np.isfinite(confidence))
    ranked = valid[ranking(confidence[valid], None if strata is None else strata[valid])]
    count = math.ceil(round(alpha * len(valid), DECIMALS))
    return np.sort(ranked[:count])


def fit_likelihood_weight(log_prior: Scores, log_likelihood: Scores, gold: Mask) -> float:
    """The weight under which the given links are most probable, shrunk towards 0 as far as that may be noise."""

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
    selector: Selector,
    posterior: Scores,
    gold: Mask,
    target: float,
    rng: np.random.Generator,
    strata: Strata | None = None,
) -> float | None:
    """The largest alpha at which over the share `target` of the kept labels is right: 0 if none, None with no links."""
    counts = gold.any(axis=1) & has_choice(posterior)
    if isinstance(selector, TopShare):  # which keeps a prefix of one ranking, so that every share can be tried at once
        labels, confidence = choose_labels(posterior)
        competes = counts & can_train_on(labels, selector.new_thread)
        order = ranking(confidence[competes], None if strata is None else strata[competes])
        return largest_accurate_share(is_correct(labels, gold)[competes][order], target) if competes.any() else None
    posterior, gold = posterior[counts], gold[counts]
    for alpha in ALPHAS_TO_TRY[::-1].tolist():
        labels, keep = apply_selector(selector, posterior, alpha, rng)
        if keep.any() and is_correct(labels, gold)[keep].mean() > target:
            return alpha
    return 0.0 if len(gold) else None


def largest_accurate_share(correct: Mask, target: float) -> float:
    """The largest share of the examples, from the first on, whose accuracy is over `target`; 0 if there is none."""
    kept = np.arange(1, len(correct) + 1)
    accuracy = correct.cumsum() / kept
    return float(kept[accuracy > target].max(initial=0) / max(len(correct), 1))
