"""Fitting the structural model to one chat, from its given links, a language model's posteriors, or the text alone."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from ...core.errors import InputError
from ..network.labels import Row, given_parents, is_system
from ..network.layers import IMPOSSIBLE, log_softmax
from ..network.structure import Ranking, StructureModel
from .augmentation import drop_names
from .evidence import weigh_evidence
from .examples import POSTERIOR, WEIGHT, make_lessons
from .fitting import Schedule, fit
from .vocabulary import add_words

_MOST_MESSAGES = 20_000  # in a round of adaptation
_PIECE = 1000
_FULL_SIZE = 2000  # a smaller chat moves the weights less
_GIVEN_WEIGHT = 4.0
_NOVELTY = 0.5  # each round absorbs the chat's own evidence, which would otherwise be counted again and again
_MASKED_WEIGHT = 0.5
_SCHEDULE = Schedule(epochs=2, learning_rate=1e-3, batch_size=128, dropout=0.1, word_dropout=0.15)
_ROUNDS = 3
_MOST_TRAINING_MESSAGES = 300_000


def adapt_structure(
    structure: StructureModel, messages: Sequence[Row], posteriors: Mapping[tuple[str, str], Ranking], *, seed: int = 0
) -> None:
    """One round of EM for the structural model, in place, on at most 20,000 of the messages.

    It learns the given links, the `posteriors` (by conversation and id), and for all other messages its own belief.
    Posteriors and beliefs are first multiplied by the evidence of the chat's own words and turns, and are also learned
    with the names masked. The same arguments give the same weights, and no global random state is touched.
    """
    _learn(structure, _sample_pieces(messages, posteriors, _MOST_MESSAGES, seed), _SCHEDULE, seed)


def adapt_to_chat(structure: StructureModel, messages: Iterable[Row], seed: int = 0) -> None:
    """Several rounds of `adapt_structure` with no language model. `messages` may be a stream."""
    pieces = _sample_pieces(messages, {}, _MOST_MESSAGES, seed)
    structure.rounds_adapted = 0
    for number in range(_ROUNDS):
        _learn(structure, pieces, _SCHEDULE, seed + number)


def train_structure(
    structure: StructureModel,
    messages: Iterable[Row],
    epochs: float,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Train in place on the given links of at most 300,000 messages.

    Unlabelled messages around them keep the model's own belief. Without that, a platform that records explicit replies
    alone would teach it that nothing starts a thread.
    """
    pieces = training_pieces(messages, seed)
    _learn(structure, pieces, replace(_SCHEDULE, epochs=epochs, learning_rate=2e-3), seed, progress)
    structure.rounds_adapted = 0


def training_pieces(messages: Iterable[Row], seed: int) -> list[list[Row]]:
    """The stretches of a chat that `train_structure` learns from."""
    pieces = _sample_pieces(messages, {}, _MOST_TRAINING_MESSAGES, seed)
    pieces = [piece for piece in pieces if any(given_parents(row) is not None for row in piece)]
    if not pieces:
        raise InputError("The chat has no given reply links to train on. Adapt to it with `mpdrg parse --adapt`.")
    return pieces


def _sample_pieces(
    messages: Iterable[Row], posteriors: Mapping[tuple[str, str], Ranking], limit: int, seed: int
) -> list[list[Row]]:
    """About `limit` messages in unbroken pieces, those with labels first. Memory stays bounded."""
    rng = random.Random(seed)
    kept: list[tuple[float, int, list[Row]]] = []
    size = 0
    for number, piece in enumerate(_pieces(messages, posteriors)):
        labels = sum(given_parents(row) is not None or row[POSTERIOR] is not None for row in piece)
        kept.append((rng.expovariate(labels / len(piece) + 0.01), number, piece))
        size += len(piece)
        if size > 2 * limit:
            kept, size = _first(kept, limit), limit
    return [piece for _, _, piece in sorted(_first(kept, limit), key=lambda entry: entry[1])]


def _first(entries: list[tuple[float, int, list[Row]]], limit: int) -> list[tuple[float, int, list[Row]]]:
    ordered = sorted(entries, key=lambda entry: entry[:2])
    return ordered[: np.searchsorted(np.cumsum([len(piece) for _, _, piece in ordered]), limit) + 1]


def _pieces(messages: Iterable[Row], posteriors: Mapping[tuple[str, str], Ranking]) -> Iterator[list[Row]]:
    written = (row for row in messages if not is_system(row))
    for name, conversation in groupby(written, lambda row: row.get("conversation", "")):
        while piece := list(islice(conversation, _PIECE)):  # noqa: B031
            yield [{**row, "text": row["text"] or "", POSTERIOR: posteriors.get((name, row["id"]))} for row in piece]


def _learn(
    structure: StructureModel,
    pieces: list[list[Row]],
    schedule: Schedule,
    seed: int,
    progress: Callable[[float], None] | None = None,
) -> None:
    size = sum(map(len, pieces))
    if not size:
        return
    taught = _with_targets(structure, pieces)
    if size >= _FULL_SIZE:
        add_words(structure, pieces)
    rng = np.random.default_rng(seed)
    lessons = list(make_lessons(structure, [*taught, *_with_names_masked(taught)], rng))
    if any(lesson.weight.any() for lesson in lessons):
        gentler = replace(schedule, learning_rate=schedule.learning_rate * min(size / _FULL_SIZE, 1) ** 0.5)
        fit(structure, lessons, gentler, rng, progress=progress)
        structure.rounds_adapted += 1


def _with_targets(structure: StructureModel, pieces: list[list[Row]]) -> list[list[Row]]:
    """The E-step: a posterior for every message without a given link."""
    rows = [{**row, "conversation": number} for number, piece in enumerate(pieces) for row in piece]
    if any(given_parents(row) is None for row in rows):
        beliefs = [_belief(row, ranking) for row, ranking in zip(rows, structure.rank(rows), strict=True)]
        novelty = _NOVELTY**structure.rounds_adapted
        for row, belief, evidence in zip(rows, beliefs, weigh_evidence(pieces, beliefs), strict=True):
            row[POSTERIOR] = Ranking(belief.ids, log_softmax(np, belief.log_probs + novelty * evidence))
            row[WEIGHT] = 1.0 if given_parents(row) is None else _GIVEN_WEIGHT
    return [list(piece) for _, piece in groupby(rows, lambda row: row["conversation"])]


def _belief(row: Row, ranking: Ranking) -> Ranking:
    parents = given_parents(row)
    if parents is not None:
        is_parent = np.array([option in parents for option in ranking.ids] + [not parents])
        if is_parent.any():
            return Ranking(ranking.ids, log_softmax(np, np.where(is_parent, ranking.log_probs, 2 * IMPOSSIBLE)))
    return row[POSTERIOR] or ranking


def _with_names_masked(pieces: list[list[Row]]) -> Iterator[list[Row]]:
    """A name gives the link away. With it masked, the same link teaches what else marks a reply in this chat."""
    rng = random.Random(0)
    for piece in pieces:
        masked = drop_names(piece, 0.5, rng)
        changed = [row["text"].strip() != original["text"].strip() for row, original in zip(masked, piece, strict=True)]
        if any(changed):
            yield [{**row, WEIGHT: _MASKED_WEIGHT * lost_name} for row, lost_name in zip(masked, changed, strict=True)]
