"""The built-in scorers, log p(response | context, addressee). They are plug-ins like any other."""

import os
from collections.abc import Callable

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object
from numpy.typing import ArrayLike
from transformers import PreTrainedModel

from ..core.candidates import Candidates, as_scores
from ..core.windows import NEW_THREAD
from ..models.compat import is_partitioned
from ..models.loading import load_model
from ..models.posterior import Scores
from ..models.processing import AddresseeProcessor
from ..models.scoring import score_candidates
from ..runs.compat import loading_whole_models

Scorer = Callable[[PreTrainedModel, AddresseeProcessor, Candidates], ArrayLike]
# Stands for a scorer's minus infinity, which in a table of evidence means that scoring failed.
RULED_OUT = -1e6


class ModelLikelihood:
    """The paper's scorer: the likelihood of the response under the model that is being trained.

    Args:
        token_budget: The size of a batch. By default it suits the device.
    """

    # Under ZeRO-3, each rank may be given its own examples, or none.
    keeps_ranks_in_step = True

    def __init__(self, token_budget: int | None = None) -> None:
        self.token_budget = token_budget

    def __call__(self, model: PreTrainedModel, processor: AddresseeProcessor, batch: Candidates) -> Scores:
        window = batch.mask.shape[1] - 2
        columns = [np.flatnonzero(row).tolist() for row in batch.mask]
        scored = score_candidates(
            model,
            processor,
            batch.examples,
            [[column if column < window else NEW_THREAD for column in row] for row in columns],
            token_budget=self.token_budget,
            agree_on_batches=_most_on_any_rank if is_partitioned(model) else None,
            on_progress=batch.report_progress,
        )
        table = np.zeros(batch.mask.shape, dtype=np.float32)
        for row, wanted, scores in zip(table, columns, scored, strict=True):
            row[wanted] = scores.log_likelihoods
        # No model rules a response out, so such a score is a fault.
        return np.where(np.isfinite(table), table, np.nan)


class PretrainedScorer(ModelLikelihood):
    """The likelihood under another model, which stays as it is: a fast matcher, say, that labels for a generator.

    Args:
        name_or_path: That model, on the Hub or in a folder.
        accelerator: The trainer's.
        token_budget: The size of a batch. By default it suits the device.
    """

    def __init__(
        self, name_or_path: str | os.PathLike[str], accelerator: Accelerator, token_budget: int | None = None
    ) -> None:
        super().__init__(token_budget)
        with loading_whole_models(accelerator):
            self.model = load_model(name_or_path).to(accelerator.device).eval()
        self.processor = AddresseeProcessor.from_pretrained(name_or_path)

    def __call__(self, model: PreTrainedModel, processor: AddresseeProcessor, batch: Candidates) -> Scores:
        return super().__call__(self.model, self.processor, batch)


def apply_scorer(scorer: Scorer, model: PreTrainedModel, processor: AddresseeProcessor, batch: Candidates) -> Scores:
    """What `scorer` returns, as evidence: NaN where nothing was asked, and minus infinity where scoring failed."""
    scores = as_scores(scorer(model, processor, batch), batch, "scorer")
    scores = np.nan_to_num(scores, nan=-np.inf, posinf=-np.inf, neginf=RULED_OUT)
    return np.where(batch.mask, scores, np.nan)


def _most_on_any_rank(count: int) -> int:
    return max(gather_object([count]))
