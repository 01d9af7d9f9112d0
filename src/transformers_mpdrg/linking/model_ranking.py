"""Finds who replies to what with a model: the E-step's posterior, over a stream of messages."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, tee

import numpy as np
from transformers import PreTrainedModel

from ..core.errors import InputError
from ..core.priors import check_pruning, prior_defaults, resolve_likelihood_weight
from ..core.windows import NEW_THREAD, ranking_columns, slide_window
from ..models.processing import AddresseeProcessor, processor_for
from ..parsing.network.labels import Row, given_parents
from ..parsing.network.structure import Ranking, StructureModel, system_ranking
from .candidates import Candidates, Example, Mask, Prior, SurroundingChat, by_column, candidate_mask
from .evidence import Pruning, apply_scorer, model_likelihood, prior_and_choices, uniform_prior
from .posterior import Scores, log_posterior
from .report import Linker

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
        check_pruning(prune_top_k, prune_mass, can_prune=can_prune)
        if prune_mass is None and can_prune and not self.processor.is_matcher:
            prune_mass = DEFAULT_PRUNE_MASS
        self.pruning = Pruning(prune_top_k, None if prune_mass == 1 else prune_mass)
        self.weight = resolve_likelihood_weight(prior_name, likelihood_weight, self.processor)
        if not 0 <= self.weight < np.inf:
            raise InputError(f"likelihood_weight is {self.weight}. Give 0 or more.")

    def rank(self, messages: Iterable[Row], structure: StructureModel, fill_links: Linker) -> Iterator[Ranking]:
        """One ranking a message, lazily. `fill_links` serves a model that reads the links in its context."""
        to_window, to_parse = tee(messages) if self.prior == "structure" else (messages, ())
        examples = slide_window(
            fill_links(to_window) if self.processor.show_links else to_window, self.processor.window
        )
        parsed, matcher = structure.rank(to_parse), None
        if self.processor.is_matcher:
            from .matcher_scorer import MatcherScorer

            matcher = MatcherScorer(self.model, self.processor, self.pruning)

        while chunk := list(islice(examples, MESSAGES_AT_A_TIME)):
            priors, choices = self._priors(chunk, list(islice(parsed, len(chunk))))
            if not self.weight:
                yield from priors
                continue
            to_score = np.array([_needs_scoring(example) for example in chunk])
            if matcher:
                scores = matcher(chunk, priors, to_score)
            else:
                scores = self._generator_scores(chunk, priors, choices & to_score[:, None])
            yield from map(self._posterior, chunk, priors, scores)

    def _priors(self, examples: Sequence[Example], parsed: list[Ranking]) -> tuple[list[Ranking], Mask]:
        """Each example's ranking by the prior, and the columns to score. The parser's own rankings reach further."""
        rankings = parsed or [system_ranking()] * len(examples)
        choices = np.zeros((len(examples), self.processor.window + 2), dtype=bool)
        positions = [position for position, example in enumerate(examples) if example["messages"]]
        if not positions:
            return rankings, choices
        replies = [examples[position] for position in positions]
        mask = candidate_mask(replies, self.processor.window, new_thread=self.processor.new_thread_candidate)
        batch = Candidates(replies, mask, lambda: SurroundingChat(examples, positions))
        prior: Prior = self.prior if callable(self.prior) else uniform_prior
        if parsed:
            prior = partial(_as_table, [parsed[position] for position in positions])
        log_prior, choices[positions] = prior_and_choices(prior, batch, self.pruning)
        if not parsed:
            for position, reply, row in zip(positions, replies, log_prior, strict=True):
                rankings[position] = _as_ranking(reply, row)
        return rankings, choices

    def _generator_scores(
        self, examples: Sequence[Example], rankings: Sequence[Ranking], choices: Mask
    ) -> list[Scores]:
        """A log-likelihood for each option of each ranking, or NaN for one that is not among the `choices`."""
        table = np.full(choices.shape, np.nan)
        work = np.flatnonzero(choices.any(axis=1))
        batch = Candidates([examples[row] for row in work.tolist()], choices[work])
        table[work] = apply_scorer(model_likelihood, self.model, self.processor, batch)
        rows = zip(table, examples, rankings, strict=True)
        return [row[ranking_columns(example["messages"], ranking.ids)] for row, example, ranking in rows]

    def _posterior(self, example: Example, prior: Ranking, log_likelihood: Scores) -> Ranking:
        if np.isinf(log_likelihood).any():
            raise InputError(
                f"The model's score for message {example['id']!r} is not finite. "
                "Load it in float32, or use an earlier checkpoint."
            )
        return Ranking(prior.ids, log_posterior(prior.log_probs, log_likelihood, self.weight).astype(np.float32))


def _needs_scoring(example: Example) -> bool:
    return bool(example["messages"] and example["response"].strip()) and given_parents(example) is None


def _as_table(rankings: Sequence[Ranking], batch: Candidates) -> Scores:
    """The rankings in the shape of `batch.mask`."""
    table = np.full(batch.mask.shape, -np.inf)
    for row, example, ranking in zip(table, batch.examples, rankings, strict=True):
        log_probs = by_column(example["messages"], ranking)
        row[: len(log_probs) - 2], row[-2:] = log_probs[:-2], log_probs[-2:]
    return table


def _as_ranking(example: Example, log_prior: Scores) -> Ranking:
    """A row of a prior's table, without what lies before the window. With no candidate left, a thread starts."""
    columns = np.flatnonzero(np.isfinite(log_prior[:-2]))
    if not len(columns):
        return system_ranking()
    log_probs = log_prior[[*columns, NEW_THREAD]]
    return Ranking(
        [example["messages"][column]["id"] for column in columns], log_probs - np.logaddexp.reduce(log_probs)
    )
