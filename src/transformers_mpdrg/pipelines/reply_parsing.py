"""Finds who replies to what with a language model: the E-step's posterior, over a stream of messages."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, repeat, tee
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.windows import NEW_THREAD, ranking_columns, slide_window
from ..models.posterior import DEFAULT_LIKELIHOOD_WEIGHT, log_posterior, worth_scoring
from ..models.processing import AddresseeProcessor
from ..models.scoring import score_candidates
from ..parsing.network.labels import given_parents, known_thread
from ..parsing.network.links import link_messages
from ..parsing.network.structure import Ranking, StructureModel

DEFAULT_PRUNE_MASS = 0.99
MESSAGES_AT_A_TIME = 256

Message = Mapping[str, Any]


def rank_with_model(
    model: Any,
    processor: AddresseeProcessor,
    messages: Iterable[Message],
    *,
    prior: str | None = None,
    likelihood_weight: float | None = None,
    prune_top_k: int | None = None,
    prune_mass: float | None = None,
) -> Iterator[Ranking]:
    """One `Ranking` a message, in order and in bounded memory. `model` must be in eval mode.

    Candidates in the processor's window share out their prior probability by the likelihood of the message. Earlier
    ones keep theirs, as does "new thread" unless the model has learned it. A message with given links is not scored.

    Args:
        messages: Rows of the message table.
        prior: `"structure"` or `"uniform"`. By default, the processor's.
        likelihood_weight: The weight of the log-likelihood. By default the processor's, if the prior is too.
        prune_top_k, prune_mass: With the structural prior, score only its best candidates: at most this many, and as
            many as hold this much of it (0.99 by default; 1 scores all).
    """
    prior = prior or processor.prior
    _check_options(prior, likelihood_weight, prune_top_k, prune_mass)
    if likelihood_weight is None:
        usual = 1.0 if prior == "uniform" else DEFAULT_LIKELIHOOD_WEIGHT
        likelihood_weight = processor.likelihood_weight if prior == processor.prior else usual
    mass = None if prior == "uniform" or prune_mass == 1 else prune_mass or DEFAULT_PRUNE_MASS
    return _posteriors(model, processor, _priors(processor, messages, prior), likelihood_weight, prune_top_k, mass)


def model_links(
    model: Any, processor: AddresseeProcessor, messages: Iterable[Message], **options: Any
) -> Iterator[dict[str, Any]]:
    """Copies of the messages with their links and threads filled in. `options` go to `rank_with_model`."""
    originals, copies = tee(messages)
    return link_messages(zip(originals, rank_with_model(model, processor, copies, **options), strict=True), "model")


def with_parser_links(messages: Iterable[Message], structure: StructureModel) -> Iterator[Message]:
    """Fill in unknown links as training does, for a model that reads the links in its context."""
    originals, copies, ranked = tee(messages, 3)
    for message, row in zip(originals, link_messages(zip(copies, structure.rank(ranked), strict=True)), strict=True):
        guess = {"reply_to": row["reply_to"], "reply_source": row["reply_source"]}
        yield {**message, **guess} if message.get("reply_to") is None else message


def _check_options(prior: str, weight: float | None, top_k: int | None, mass: float | None) -> None:
    if prior not in ("structure", "uniform"):
        raise InputError(f"prior is {prior!r}. Choose 'structure' or 'uniform'.")
    if weight is not None and not 0 <= weight < np.inf:
        raise InputError(f"likelihood_weight is {weight}. Give 0 or more.")
    if top_k is not None and top_k < 2:
        raise InputError(f"prune_top_k is {top_k}, which leaves nothing to choose from. Give at least 2.")
    if mass is not None and not 0 < mass <= 1:
        raise InputError(f"prune_mass is {mass}. It is a share: give a value above 0 and at most 1.")
    if prior == "uniform" and (top_k or mass):
        raise InputError("Pruning ranks candidates by the structural model. Drop it, or set prior to 'structure'.")


def _priors(processor: AddresseeProcessor, messages: Iterable[Message], prior: str) -> Iterator[tuple[dict, Ranking]]:
    rankings: Iterator[Ranking | None] = repeat(None)
    if prior == "structure":
        messages, copies = tee(messages)
        rankings = processor.structure.rank(copies)
    if processor.show_links:
        messages = with_parser_links(messages, processor.structure)
    for example, ranking in zip(slide_window(messages, processor.window), rankings, strict=False):
        yield example, ranking or _uniform(example, processor.new_thread_candidate)


def _uniform(example: Message, new_thread_candidate: bool) -> Ranking:
    ids = [message["id"] for message in example["messages"] if known_thread(message) == known_thread(example)]
    log_probs = np.array([0.0] * len(ids) + [0.0 if new_thread_candidate or not ids else -np.inf], np.float32)
    return Ranking(ids, log_probs - np.float32(np.log(np.isfinite(log_probs).sum())))


def _posteriors(
    model: Any,
    processor: AddresseeProcessor,
    priors: Iterator[tuple[dict, Ranking]],
    weight: float,
    top_k: int | None,
    mass: float | None,
) -> Iterator[Ranking]:
    while chunk := list(islice(priors, MESSAGES_AT_A_TIME)):
        rankings = [ranking for _, ranking in chunk]
        work = []
        for index, (example, ranking) in enumerate(chunk):
            if weight and example["messages"] and example["response"].strip() and given_parents(example) is None:
                columns = np.array(ranking_columns(example["messages"], ranking.ids))
                scorable = (columns >= 0) | ((columns == NEW_THREAD) & processor.new_thread_candidate)
                wanted = worth_scoring(ranking.log_probs, scorable, top_k, mass)
                if wanted.any():
                    work.append((index, wanted, columns[wanted].tolist()))
        examples, candidates = [chunk[index][0] for index, _, _ in work], [options for _, _, options in work]
        scores = score_candidates(model, processor, examples, candidates)
        for (index, wanted, _), scored in zip(work, scores, strict=True):
            if not np.isfinite(scored.log_likelihoods).all():
                raise InputError(
                    f"The model's score for message {chunk[index][0]['id']!r} is not finite. "
                    "Load it in float32, or use an earlier checkpoint."
                )
            evidence = np.full(len(wanted), np.nan)
            evidence[wanted] = scored.log_likelihoods
            ids, log_prior = rankings[index]
            rankings[index] = Ranking(ids, log_posterior(log_prior, evidence, weight).astype(np.float32))
        yield from rankings
