"""Combines a prior over addressees with the response's likelihood under each. Plain numpy, on the last axis.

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
    scored = np.isfinite(log_likelihood) & np.isfinite(log_prior)
    joint = np.where(scored, log_prior + weight * np.where(scored, log_likelihood, 0.0).astype(np.float64), -np.inf)
    with np.errstate(invalid="ignore"):
        shared_out = joint - log_sum(joint) + log_sum(np.where(scored, log_prior, -np.inf))
    failed = np.isinf(log_likelihood).any(axis=-1, keepdims=True)
    return np.where(failed, np.nan, np.where(scored, shared_out, log_prior))


def marginal_log_likelihood(log_prior: Scores, log_likelihood: Scores) -> Scores:
    """log p(response | context), equation 6 of the paper, over the scored options; NaN where there are none."""
    scored = np.isfinite(log_likelihood)
    prior = np.where(scored, log_prior, -np.inf)
    with np.errstate(invalid="ignore"):
        return (log_sum(prior + np.where(scored, log_likelihood, 0.0)) - log_sum(prior))[..., 0]


def worth_scoring(
    log_prior: Scores, scorable: NDArray[np.bool_], top_k: int | None = None, mass: float | None = None
) -> NDArray[np.bool_]:
    """Which of the `scorable` options to run the language model on.

    These are the prior's `top_k`, and no more than it takes to hold `mass` of the probability among the scorable. Where
    that leaves a single option there is nothing to decide, and none is scored.
    """
    keep = scorable & np.isfinite(log_prior)
    candidates = np.where(keep, log_prior, -np.inf)
    order = np.argsort(-candidates, axis=-1, kind="stable")
    rank = np.argsort(order, axis=-1)
    if top_k is not None:
        keep &= rank < top_k
    if mass is not None:
        with np.errstate(invalid="ignore"):
            shares = np.take_along_axis(np.exp(candidates - log_sum(candidates)), order, axis=-1)
        keep &= np.take_along_axis(shares.cumsum(axis=-1) - shares, rank, axis=-1) < mass
    return keep & (keep.sum(axis=-1, keepdims=True) > 1)
