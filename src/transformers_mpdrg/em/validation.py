"""Pure functions that measure addressees and likelihoods against given links. Accuracies run from 0 to 100."""

import math

import numpy as np
from numpy.typing import NDArray

from ..data.corpus import UNKNOWN
from ..metrics.confidence import top_share_accuracy
from ..models.posterior import Scores, log_posterior, log_sum, marginal_log_likelihood
from .e_step import Evidence
from .selection import Labels, can_train_on, choose_labels, largest_accurate_share

Gold = NDArray[np.bool_]


def latest_parent(gold: Gold, otherwise: Labels) -> Labels:
    """The label to train on or to answer: the latest given parent where there is one."""
    latest, _ = choose_labels(np.where(gold, 0.0, -np.inf))
    return np.where(gold.any(axis=1), latest, otherwise).astype(np.int16)


def judged(log_probs: Scores, gold: Gold) -> tuple[NDArray[np.bool_], Scores]:
    """Whether each example's best option is one of its given parents, and that option's probability."""
    labels, confidence = choose_labels(log_probs - log_sum(log_probs))
    return gold[np.arange(len(gold)), labels] & (labels != UNKNOWN), np.nan_to_num(confidence)


def outcomes(evidence: Evidence, gold: Gold, labels: Labels, weight: float) -> dict[str, NDArray]:
    """What the metrics are means of, one value an example, NaN where an example does not count.

    The addressee is picked among the window's messages alone, on examples that have a choice and a given parent there.
    That makes the figures comparable between priors.
    """
    log_prior, log_likelihood, tokens = evidence
    in_window = np.isfinite(log_likelihood) & (np.arange(gold.shape[1]) < gold.shape[1] - 2)
    sizes = in_window.sum(axis=1)
    counts = (gold & in_window).any(axis=1) & (sizes > 1)
    posterior = log_posterior(log_prior, log_likelihood, weight)
    everyone = np.arange(len(gold))

    values: dict[str, NDArray] = {}
    for prefix, scores in (("", posterior), ("likelihood_", log_likelihood), ("prior_", log_prior)):
        with np.errstate(invalid="ignore"):
            correct, confidence = judged(np.where(in_window, scores, -np.inf), gold)
        values[f"{prefix}correct"] = np.where(counts, correct, np.nan)
        values[f"{prefix}confidence"] = np.where(counts, confidence, np.nan)
    values["previous_correct"] = np.where(counts, gold[everyone, sizes - 1], np.nan)
    values["link_correct"] = np.where(gold.any(axis=1), judged(posterior, gold)[0], np.nan)

    true = np.where((labels >= 0) & in_window[everyone, labels], log_likelihood[everyone, labels], np.nan)
    wrong = in_window & ~gold
    with np.errstate(invalid="ignore", divide="ignore"):
        mean_wrong = np.where(wrong, log_likelihood, 0.0).sum(axis=1) / wrong.sum(axis=1)
    values["addressee_gain"] = np.where(counts, true - mean_wrong, np.nan)
    values["log_likelihood"] = true
    values["tokens"] = np.where(np.isnan(true), np.nan, tokens)
    values["marginal_log_likelihood"] = marginal_log_likelihood(log_prior, log_likelihood)
    return values


def summarise(values: dict[str, NDArray]) -> dict[str, float]:
    """The metrics that `outcomes` can give. One that no example counts for is left out."""
    present = {name: column[~np.isnan(column)] for name, column in values.items()}
    metrics: dict[str, float] = {}
    if len(present["tokens"]):
        metrics["loss"] = -present["log_likelihood"].sum() / present["tokens"].sum()
        metrics["perplexity"] = math.exp(min(metrics["loss"], 700))
    for name in ("marginal_log_likelihood", "addressee_gain"):
        if len(present[name]):
            metrics[name] = present[name].mean()
    for prefix in ("", "likelihood_", "prior_", "previous_", "link_"):
        correct = present[f"{prefix}correct"]
        if len(correct):
            metrics[f"{prefix}accuracy"] = 100 * correct.mean()
            if prefix in ("", "likelihood_"):
                confidence = present[f"{prefix}confidence"]
                metrics[f"{prefix}top30_accuracy"] = top_share_accuracy(correct.astype(bool), confidence, 0.3)
    return {name: float(value) for name, value in metrics.items()} | {"labelled_examples": len(present["correct"])}


def accurate_share(log_probs: Scores, gold: Gold, new_thread_candidate: bool, target: float) -> float | None:
    """The alpha that these examples support: they are ranked just as the E-step ranks. None without given links."""
    labels, _ = choose_labels(log_probs)
    ranked = gold.any(axis=1) & can_train_on(labels, new_thread_candidate) & (np.isfinite(log_probs).sum(axis=1) > 1)
    if not ranked.any():
        return None
    return largest_accurate_share(*judged(log_probs[ranked], gold[ranked]), target)
