"""Finds who replies to what with a model: the E-step's posterior, over a stream of messages."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice, tee

import numpy as np
from transformers import PreTrainedModel

from ..core.candidates import Candidates, Example, Prior, SurroundingChat, apply_prior, candidate_mask
from ..core.errors import InputError
from ..core.priors import prior_defaults, resolve_likelihood_weight
from ..core.windows import NEW_THREAD, slide_window
from ..models.posterior import Scores, log_posterior
from ..models.processing import AddresseeProcessor, processor_for
from ..parsing.network.labels import Row
from ..parsing.network.structure import Ranking, StructureModel
from .report import Linker
from .scorers import GeneratorScores, MatcherScores, Pruning

DEFAULT_PRUNE_MASS = 0.99
MESSAGES_AT_A_TIME = 256


class ModelRanker:
    """Ranks each message's candidates by a prior and by a model's likelihood of the message.

    The candidates that the model can score share out their prior probability by that likelihood. For a matcher that is
    all of them, and for a generator those in the processor's window. The rest keep theirs, as does "new thread" unless
    the model has learned it. A message with given links is not scored.

    Args:
        prior: `"structure"`, `"uniform"`, or a function as for `EMTrainer`. By default, the processor's.
        likelihood_weight: The weight of the log-likelihood. By default the processor's, unless another prior is named.
        prune_top_k: Score at most this many of the prior's best candidates.
        prune_mass: Score only as many as hold this much of the prior. 1 scores all. By default it is 0.99
            for a generator, and 1 for a matcher.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        processor: AddresseeProcessor | str | os.PathLike[str] | None,
        *,
        prior: str | Prior | None = None,
        likelihood_weight: float | None = None,
        prune_top_k: int | None = None,
        prune_mass: float | None = None,
    ) -> None:
        self.model, self.processor = model.eval(), processor_for(model, processor)
        self.processor.adapt_to(model)
        self.processor.backbone.check_model(model)
        self.prior = prior or self.processor.prior
        prior_name = self.processor.prior if callable(self.prior) else self.prior
        can_prune = callable(self.prior) or prior_defaults(prior_name).is_informative
        default_mass = None if self.processor.is_matcher else DEFAULT_PRUNE_MASS
        self.pruning = _pruning(prune_top_k, prune_mass, can_prune=can_prune, default_mass=default_mass)
        self.weight = resolve_likelihood_weight(prior_name, likelihood_weight, self.processor)
        if not 0 <= self.weight < np.inf:
            raise InputError(f"likelihood_weight is {self.weight}. Give 0 or more.")

    def rank(self, messages: Iterable[Row], structure: StructureModel, fill_links: Linker) -> Iterator[Ranking]:
        """One ranking a message, lazily. `fill_links` serves a model that reads the links in its context."""
        scores = MatcherScores if self.processor.is_matcher else GeneratorScores
        priors = self._priors(messages, structure, fill_links)
        return _posteriors(priors, scores(self.model, self.processor, self.pruning), self.weight)

    def _priors(
        self, messages: Iterable[Row], structure: StructureModel, fill_links: Linker
    ) -> Iterator[tuple[Example, Ranking]]:
        """Each message as an example, with the prior's ranking."""

        def examples_of(rows: Iterable[Row]) -> Iterator[Example]:
            return slide_window(fill_links(rows) if self.processor.show_links else rows, self.processor.window)

        if self.prior == "structure":  # which ranks more than the window
            originals, copies = tee(messages)
            yield from zip(examples_of(originals), structure.rank(copies), strict=True)
            return
        examples = examples_of(messages)
        function = self.prior if callable(self.prior) else _uniform
        while chunk := list(islice(examples, MESSAGES_AT_A_TIME)):
            yield from zip(chunk, _rank_windows(self.processor, chunk, function), strict=True)


def _pruning(top_k: int | None, mass: float | None, *, can_prune: bool, default_mass: float | None) -> Pruning:
    if top_k is not None and top_k < 2:
        raise InputError(f"prune_top_k is {top_k}, which leaves nothing to choose from. Give at least 2.")
    if mass is not None and not 0 < mass <= 1:
        raise InputError(f"prune_mass is {mass}. It is a share: give a value above 0 and at most 1.")
    if not can_prune and (top_k or mass):
        raise InputError("Pruning ranks candidates by the structural model. Drop it, or set prior to 'structure'.")
    if not can_prune or mass == 1:
        return Pruning(top_k, None)
    return Pruning(top_k, mass or default_mass)


def _uniform(batch: Candidates) -> Scores:
    return np.zeros(batch.mask.shape)


def _rank_windows(processor: AddresseeProcessor, examples: list[Example], prior: Prior) -> list[Ranking]:
    """Rank each example's window by `prior`. One that is left with no candidate starts a thread."""
    rankings = [Ranking([], np.zeros(1, np.float32))] * len(examples)
    positions = [position for position, example in enumerate(examples) if example["messages"]]
    if not positions:
        return rankings
    replies = [examples[position] for position in positions]
    mask = candidate_mask(replies, processor.window, new_thread=processor.new_thread_candidate)
    log_prior = apply_prior(prior, Candidates(replies, mask, lambda: SurroundingChat(examples, positions)))
    for position, reply, row in zip(positions, replies, log_prior, strict=True):
        columns = np.flatnonzero(np.isfinite(row[: processor.window]))
        if len(columns):
            log_probs = row[[*columns, NEW_THREAD]]
            log_probs -= np.logaddexp.reduce(log_probs)
            rankings[position] = Ranking([reply["messages"][at]["id"] for at in columns], log_probs.astype(np.float32))
    return rankings


def _posteriors(
    priors: Iterator[tuple[Example, Ranking]], score: GeneratorScores | MatcherScores, weight: float
) -> Iterator[Ranking]:
    while chunk := list(islice(priors, MESSAGES_AT_A_TIME)):
        if not weight:
            yield from (ranking for _, ranking in chunk)
            continue
        for (example, ranking), log_likelihood in zip(chunk, score(chunk), strict=True):
            if np.isinf(log_likelihood).any():
                raise InputError(
                    f"The model's score for message {example['id']!r} is not finite. "
                    "Load it in float32, or use an earlier checkpoint."
                )
            yield Ranking(ranking.ids, log_posterior(ranking.log_probs, log_likelihood, weight).astype(np.float32))
