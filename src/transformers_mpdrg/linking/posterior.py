"""Combines a prior over addressees with the response's likelihood under each. All arrays are [..., options].

A log-likelihood of NaN means "not scored": that option keeps its prior probability. Infinity means that scoring failed.
"""

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.floating]


def log_sum(log_values: Scores) -> Scores:
    """log(sum(exp(log_values))), keeping the last axis with length 1."""
    with np.errstate(invalid="ignore"):
        return np.logaddexp.reduce(log_values, axis=-1, keepdims=True)


def log_posterior(log_prior: Scores, log_likelihood: Scores, weight: float) -> Scores:
    """`log_prior + weight x log_likelihood`, normalised; all NaN where a score is infinite.

    The scored options share out the prior probability that they hold together. With a uniform prior, a weight of 1 and
    every option scored, this is equation 4 of the paper.
    """
    is_scored = np.isfinite(log_likelihood) & np.isfinite(log_prior)
    scored_prior = np.where(is_scored, log_prior, -np.inf)
    scored_likelihood = np.where(is_scored, log_likelihood, 0.0).astype(np.float64)
    joint = scored_prior + weight * scored_likelihood
    with np.errstate(invalid="ignore"):
        among_scored = joint - log_sum(joint) + log_sum(scored_prior)
    posterior = np.where(is_scored, among_scored, log_prior)
    has_failed = np.isinf(log_likelihood).any(axis=-1, keepdims=True)
    return np.where(has_failed, np.nan, posterior)


def marginal_log_likelihood(log_prior: Scores, log_likelihood: Scores) -> Scores:
    """log p(response | context), equation 6 of the paper, over the scored options; NaN where there are none."""
    is_scored = np.isfinite(log_likelihood)
    scored_prior = np.where(is_scored, log_prior, -np.inf)
    joint = scored_prior + np.where(is_scored, log_likelihood, 0.0)
    with np.errstate(invalid="ignore"):
        marginal = log_sum(joint) - log_sum(scored_prior)
    return marginal.squeeze(axis=-1)


def worth_scoring(
    log_prior: Scores, scorable: NDArray[np.bool_], top_k: int | None = None, mass: float | None = None
) -> NDArray[np.bool_]:
    """Prune: a mask of the options to run the model on. If only one is left, there is no choice and none is scored.

    It keeps at most the prior's `top_k` best, and no more than hold `mass` of the scorable options' probability.
    """
    keep = scorable & np.isfinite(log_prior)
    candidates = np.where(keep, log_prior, -np.inf)
    best_first = np.argsort(-candidates, axis=-1, kind="stable")
    rank = np.argsort(best_first, axis=-1)
    if top_k is not None:
        keep &= rank < top_k
    if mass is not None:
        with np.errstate(invalid="ignore"):
            shares = np.exp(candidates - log_sum(candidates))
        sorted_shares = np.take_along_axis(shares, best_first, axis=-1)
        held_by_better = sorted_shares.cumsum(axis=-1) - sorted_shares
        keep &= np.take_along_axis(held_by_better, rank, axis=-1) < mass
    has_choice = keep.sum(axis=-1, keepdims=True) > 1
    return keep & has_choice
