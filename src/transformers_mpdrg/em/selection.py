"""Pure functions that turn posteriors [examples, window + 2] into labels, and choose which to train on."""

import math

import numpy as np
from numpy.typing import NDArray

from ..core.windows import NEW_THREAD
from ..data.corpus import UNKNOWN, Labels, Rows
from ..models.posterior import Scores, log_posterior, log_sum

WEIGHTS_TO_TRY = np.round(np.concatenate([np.arange(0, 0.5, 0.025), np.arange(0.5, 1.51, 0.1)]), 3)


def choose_labels(log_probs: Scores, rng: np.random.Generator | None = None) -> tuple[Labels, Scores]:
    """Each example's label and confidence: the best option, or with `rng` one drawn from the posterior.

    The confidence is the best option's probability either way, so that selection does not bias the draw. A tie goes to
    the latest message. Where scoring failed the label is `UNKNOWN` and the confidence NaN.
    """
    failed = np.isnan(log_probs).any(axis=1)
    scores = log_probs if rng is None else log_probs + rng.gumbel(size=log_probs.shape)
    options = np.array([*range(log_probs.shape[1] - 3, -1, -1), -1, -2])
    labels = options[scores[:, options].argmax(axis=1)]
    return np.where(failed, UNKNOWN, labels).astype(np.int16), np.exp(log_probs.max(axis=1))


def can_train_on(labels: Labels, new_thread_candidate: bool) -> NDArray[np.bool_]:
    """Whether each label can be said to the model."""
    return labels >= (NEW_THREAD if new_thread_candidate else 0)


def most_confident(confidence: Scores, alpha: float) -> Rows:
    """The positions of the top `alpha` share, in rising order. Ties go to the earlier; NaN is never chosen."""
    valid = np.flatnonzero(np.isfinite(confidence))
    # Rounded, so that the last bits of a sum, which vary with the batch, seldom reorder equals.
    ranked = valid[np.argsort(-confidence[valid].round(6), kind="stable")]
    return np.sort(ranked[: math.ceil(round(alpha * len(valid), 6))])


def largest_accurate_share(correct: NDArray[np.bool_], confidence: Scores, target: float) -> float:
    """The largest share of examples, most confident first, whose accuracy is over `target`; 0 if there is none."""
    kept = np.arange(1, len(correct) + 1)
    accuracy = correct[np.argsort(-confidence, kind="stable")].cumsum() / kept
    return float(kept[accuracy > target].max(initial=0) / max(len(correct), 1))


def fit_likelihood_weight(log_prior: Scores, log_likelihood: Scores, gold: NDArray[np.bool_]) -> float:
    """The weight under which the given links are most probable."""

    def fit(weight: float) -> float:
        of_gold = log_sum(np.where(gold, log_posterior(log_prior, log_likelihood, weight), -np.inf))
        return float(of_gold[np.isfinite(of_gold)].sum())

    return float(max(WEIGHTS_TO_TRY, key=fit))
