"""From a batch's candidates to their prior and their scores. The E-step and `DiscourseParser` both take these steps.

1. `prior_and_choices` runs the prior, and picks the candidates that are worth the model's time.
2. `apply_scorer` scores those. The E-step first shares them out among its ranks.
3. `log_posterior` combines the two.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from transformers import PreTrainedModel

from ..core.windows import NEW_THREAD
from ..models.processing import AddresseeProcessor
from ..models.scoring import score_candidates
from .candidates import Candidates, Mask, Prior, apply_prior, as_scores
from .posterior import Scores, worth_scoring

Scorer = Callable[[PreTrainedModel, AddresseeProcessor, Candidates], ArrayLike]
# Stands for a scorer's minus infinity, which in a table of evidence means that scoring failed.
RULED_OUT = -1e6


class Pruning(NamedTuple):
    """Score at most `top_k` of the prior's best candidates, and no more than hold `mass` of it. None is no limit."""

    top_k: int | None
    mass: float | None


def uniform_prior(batch: Candidates) -> Scores:
    """The paper's prior: every candidate is as likely as any other."""
    return np.zeros(batch.mask.shape)


def prior_and_choices(prior: Prior, batch: Candidates, pruning: Pruning | None) -> tuple[Scores, Mask]:
    """log p(addressee | context), and the candidates to score. With no `pruning` that is all, even a lone one."""
    log_prior = apply_prior(prior, batch).astype(np.float32)
    return log_prior, batch.mask if pruning is None else worth_scoring(log_prior, batch.mask, *pruning)


def apply_scorer(scorer: Scorer, model: PreTrainedModel, processor: AddresseeProcessor, batch: Candidates) -> Scores:
    """What `scorer` returns, as evidence: NaN where nothing was asked, and minus infinity where scoring failed."""
    scores = as_scores(scorer(model, processor, batch), batch, "scorer")
    scores = np.nan_to_num(scores, nan=-np.inf, posinf=-np.inf, neginf=RULED_OUT)
    return np.where(batch.mask, scores, np.nan)


def model_likelihood(
    model: PreTrainedModel,
    processor: AddresseeProcessor,
    batch: Candidates,
    token_budget: int | None = None,
    agree_on_batches: Callable[[int], int] | None = None,
) -> Scores:
    """The paper's scorer, log p(response | context, addressee). The last arguments are `score_candidates`'s."""
    window = batch.mask.shape[1] - 2
    columns = [np.flatnonzero(row).tolist() for row in batch.mask]
    scored = score_candidates(
        model,
        processor,
        batch.examples,
        [[column if column < window else NEW_THREAD for column in row] for row in columns],
        token_budget=token_budget,
        agree_on_batches=agree_on_batches,
        on_progress=batch.report_progress,
    )
    table = np.zeros(batch.mask.shape, dtype=np.float32)
    for row, wanted, scores in zip(table, columns, scored, strict=True):
        row[wanted] = scores.log_likelihoods
    # No model rules a response out, so such a score is a fault.
    return np.where(np.isfinite(table), table, np.nan)
