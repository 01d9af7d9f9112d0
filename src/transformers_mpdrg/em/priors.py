"""The prior over an example's addressees, and the structural model's share of the M-step."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.schema import GIVEN
from ..core.windows import NEW_THREAD, OUTSIDE_WINDOW, ranking_columns
from ..data.corpus import Corpus, Rows
from ..models.posterior import Scores, log_posterior, log_sum
from ..parsing.network.structure import Ranking, StructureModel
from ..parsing.training.adaptation import adapt_structure

# How many examples the structural model reads before the first one it is asked about.
LEAD_IN = 100


def options(corpus: Corpus, rows: Rows, new_thread_candidate: bool) -> NDArray[np.bool_]:
    """[rows, window + 2]: what the language model can be told is the addressee."""
    table = np.arange(corpus.window + 2) < corpus.context_sizes[rows, None]
    table[:, NEW_THREAD] = new_thread_candidate
    return table


def uniform_prior(corpus: Corpus, rows: Rows, new_thread_candidate: bool) -> Scores:
    """The paper's prior, as log-probabilities [rows, window + 2]."""
    return _normalised(np.where(options(corpus, rows, new_thread_candidate), 0.0, -np.inf))


def structural_prior(
    structure: StructureModel, corpus: Corpus, rows: Rows, known: NDArray[np.bool_], new_thread_candidate: bool
) -> Scores:
    """The structural model's log-probabilities [rows, window + 2]. It sees given links only where `known`."""
    prior = np.full((len(rows), corpus.window + 2), -np.inf)
    messages, targets = _chat_around(corpus, rows, known)
    for row, (example, _, ranking) in zip(prior, _rankings(structure, messages, targets), strict=True):
        np.logaddexp.at(row, ranking_columns(example["messages"], ranking.ids), ranking.log_probs)
    if not new_thread_candidate:
        prior[:, NEW_THREAD] = -np.inf
        prior[np.isinf(prior).all(axis=1), OUTSIDE_WINDOW] = 0.0
    return _normalised(prior)


def update_structure(
    structure: StructureModel,
    corpus: Corpus,
    rows: Rows,
    known: NDArray[np.bool_],
    log_likelihood: Scores,
    is_selected: NDArray[np.bool_],
    weight: float,
    seed: int,
) -> None:
    """Train the structural model on the posteriors of the selected `rows`, and on the chat around all of them."""
    messages, targets = _chat_around(corpus, rows, known)
    posteriors = {}
    for position, (example, message, ranking) in enumerate(_rankings(structure, messages, targets)):
        if is_selected[position]:
            evidence = log_likelihood[position, ranking_columns(example["messages"], ranking.ids)]
            log_probs = log_posterior(ranking.log_probs, evidence, weight).astype(np.float32)
            posteriors[message["conversation"], message["id"]] = Ranking(ranking.ids, log_probs)
    adapt_structure(structure, messages, posteriors, seed=seed)


def _normalised(log_scores: Scores) -> Scores:
    return log_scores - log_sum(log_scores)


def _rankings(structure: StructureModel, messages: list[dict], targets: dict[int, dict]) -> Iterator[tuple]:
    for position, ranking in enumerate(structure.rank(messages)):
        if position in targets:
            yield targets[position], messages[position], ranking


def _chat_around(corpus: Corpus, rows: Rows, known: NDArray[np.bool_]) -> tuple[list[dict], dict[int, dict]]:
    """Put the chat back together from the windows of `rows` (in rising order) and of the examples before them.

    Returns its messages, and the examples of `rows` by their place among them. Each unbroken stretch is a conversation.
    """
    needed = np.unique((rows[:, None] - np.arange(LEAD_IN + 1)).clip(min=0))
    wanted = set(rows.tolist())
    messages: list[dict[str, Any]] = []
    targets = {}
    conversation, last_row, last_index, stretch = None, -2, -1, ""
    for row, example in zip(needed.tolist(), corpus.take(needed), strict=True):
        if example["conversation"] != conversation or row != last_row + 1 or example["index"] <= last_index:
            conversation, last_index, stretch = example["conversation"], -1, str(row)
        unseen = [message for message in example["messages"] if message["index"] > last_index]
        for message in (*unseen, example):
            # Lead-in context has no row of its own, so a link that must stay hidden could show there.
            shown = known[row] if message is example else last_index >= 0 and known.any()
            given = shown and message["reply_source"] == GIVEN
            messages.append(
                {key: message[key] for key in ("id", "speaker", "speaker_name", "text", "time", "thread")}
                | {"conversation": stretch, "kind": "message"}
                | {"reply_to": message["reply_to"] if given else None, "reply_source": GIVEN if given else None}
            )
        last_row, last_index = row, example["index"]
        if row in wanted:
            targets[len(messages) - 1] = example
    return messages, targets
