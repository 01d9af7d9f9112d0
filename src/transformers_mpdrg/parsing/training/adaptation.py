"""Fitting the structural model to one chat: to its links and threads, a language model's posteriors, or its text."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import groupby, islice

import numpy as np

from ...core.errors import InputError
from ..network.labels import Row, given_parents, is_system, without_link
from ..network.layers import IMPOSSIBLE, log_softmax
from ..network.structure import Ranking, StructureModel
from .augmentation import drop_names
from .calibration import keep_confidence
from .evidence import weigh_evidence
from .examples import POSTERIOR, WEIGHT, agrees_with_label, has_label, make_blocks, threads_as_labels
from .fitting import Progress, Schedule, fit
from .vocabulary import add_words

Pieces = list[list[Row]]  # unbroken parts of a chat, each parsed as a conversation of its own
Posteriors = Mapping[tuple[str, str], Ranking]

_MOST_MESSAGES = 20_000  # in a round of adaptation
_MOST_TRAINING_MESSAGES = 300_000
_PIECE = 1000
_FULL_SIZE = 2000  # a smaller chat moves the weights less
_LABEL_WEIGHT = 4.0
_MASKED_WEIGHT = 0.5
_NOVELTY = 0.5  # each round absorbs the chat's own evidence, which would otherwise be counted again and again
_SCHEDULE = Schedule(epochs=2, learning_rate=1e-3, batch_size=128, dropout=0.1, word_dropout=0.15)
_ROUNDS = 3
_CHECKED_RUN, _CHECK_EVERY = 20, 5  # one run of messages in five is kept out of a round, to judge it
_FEWEST_CHECKED = 30
_STANDARD_ERRORS = 2  # by which a round has to be better
_FEWEST_LABELS = 100  # that can justify more confidence than the model had


def adapt_structure(
    structure: StructureModel, messages: Sequence[Row], posteriors: Posteriors, *, seed: int = 0
) -> None:
    """One round of EM for the structural model, in place, on at most 20,000 of the messages.

    It learns the given links, the known threads, the posteriors, and for all other messages its own belief. A fifth of
    the messages are kept out, and the model changes only if it then predicts those clearly better. The same arguments
    give the same weights, and no global random state is touched.

    Args:
        structure: The model.
        messages: The chat, in order.
        posteriors: What a language model believes of some messages, by conversation and id.
        seed: Picks the messages and orders the training.
    """
    _try_round(structure, _sample_pieces(messages, posteriors, _MOST_MESSAGES, seed), seed)


def adapt_to_chat(structure: StructureModel, messages: Iterable[Row], seed: int = 0) -> bool:
    """Up to three rounds of `adapt_structure` with no language model. Returns whether the model changed.

    Args:
        structure: The model.
        messages: The chat, which may be a stream.
        seed: Picks the messages and orders the training.
    """
    pieces = _sample_pieces(messages, {}, _MOST_MESSAGES, seed)
    structure.rounds_adapted = 0
    for number in range(_ROUNDS):
        if not _try_round(structure, pieces, seed + number):
            break
    return structure.rounds_adapted > 0


def train_structure(
    structure: StructureModel, messages: Iterable[Row], epochs: float, seed: int = 0, progress: Progress | None = None
) -> None:
    """Train in place on the given links and known threads of at most 300,000 messages.

    Unlabelled messages around them keep the model's own belief. Without that, a platform that records explicit replies
    alone would teach it that nothing starts a thread.

    Args:
        structure: The model.
        messages: The chat, which may be a stream.
        epochs: Passes over it.
        seed: Picks the messages and orders the training.
        progress: Is told the share done.
    """
    pieces = _with_targets(structure, training_pieces(messages, seed))
    _train(structure, pieces, replace(_SCHEDULE, epochs=epochs, learning_rate=2e-3), seed, progress)
    structure.rounds_adapted = 0


def training_pieces(messages: Iterable[Row], seed: int) -> Pieces:
    """The parts of a chat that `train_structure` learns from, with known threads moved to the THREAD column."""
    pieces = _sample_pieces(messages, {}, _MOST_TRAINING_MESSAGES, seed)
    pieces = [piece for piece in pieces if any(map(has_label, piece))]
    if not pieces:
        raise InputError(
            "The chat has no given reply links and no threads to train on. Correct some links in `mpdrg view` and "
            "pass them with --corrections, or try `mpdrg parse --adapt`."
        )
    return pieces


def as_conversations(pieces: Pieces) -> list[Row]:
    """The rows of all `pieces`, where each piece is a conversation."""
    return [{**row, "conversation": number} for number, piece in enumerate(pieces) for row in piece]


def _as_pieces(rows: Iterable[Row]) -> Pieces:
    return [list(piece) for _, piece in groupby(rows, lambda row: row["conversation"])]


def _sample_pieces(messages: Iterable[Row], posteriors: Posteriors, limit: int, seed: int) -> Pieces:
    """About `limit` messages in unbroken pieces, those with labels first. Memory stays bounded."""
    rng = random.Random(seed)
    kept: list[tuple[float, int, list[Row]]] = []
    size = 0
    for number, piece in enumerate(_pieces(messages, posteriors)):
        labels = sum(has_label(row) or row[POSTERIOR] is not None for row in piece)
        kept.append((rng.expovariate(labels / len(piece) + 0.01), number, piece))
        size += len(piece)
        if size > 2 * limit:
            kept, size = _first(kept, limit), limit
    return [piece for _, _, piece in sorted(_first(kept, limit), key=lambda entry: entry[1])]


def _first(entries: list[tuple[float, int, list[Row]]], limit: int) -> list[tuple[float, int, list[Row]]]:
    ordered = sorted(entries, key=lambda entry: entry[:2])
    return ordered[: np.searchsorted(np.cumsum([len(piece) for _, _, piece in ordered]), limit) + 1]


def _pieces(messages: Iterable[Row], posteriors: Posteriors) -> Iterator[list[Row]]:
    written = (row for row in messages if not is_system(row))
    for name, conversation in groupby(written, lambda row: row.get("conversation", "")):
        rows = threads_as_labels(conversation)
        while piece := list(islice(rows, _PIECE)):
            yield [{**row, "text": row["text"] or "", POSTERIOR: posteriors.get((name, row["id"]))} for row in piece]


def _try_round(structure: StructureModel, pieces: Pieces, seed: int) -> bool:
    """Train a copy, and take over all or half of its change if that helps on messages that it did not train on."""
    is_checked = (np.arange(sum(map(len, pieces))) // _CHECKED_RUN + seed) % _CHECK_EVERY == 0
    if is_checked.sum() < _FEWEST_CHECKED:
        return False
    rows = as_conversations(_with_targets(structure, pieces))
    trained = copy(structure)
    shown = ({**row, WEIGHT: 0.0} if checked else row for row, checked in zip(rows, is_checked, strict=True))
    _train(trained, _as_pieces(shown), _SCHEDULE, seed)

    before = _losses(structure, rows, is_checked)
    options = [trained, _halfway(structure, trained)]
    gains = np.array([before - _losses(option, rows, is_checked) for option in options])
    best = int(gains.mean(1).argmax())
    if gains[best].mean() <= _STANDARD_ERRORS * gains[best].std() / np.sqrt(len(before)):
        return False
    adapted = options[best]
    if sum(map(has_label, rows)) < _FEWEST_LABELS:
        keep_confidence(adapted, structure, rows)
    structure.weights, structure.temperature = adapted.weights, adapted.temperature
    structure.vocabulary, structure.rarity = adapted.vocabulary, adapted.rarity
    structure.rounds_adapted += 1
    return True


def _halfway(original: StructureModel, trained: StructureModel) -> StructureModel:
    """The mean of two models' weights. The words that training added keep their vectors."""
    mean = copy(trained)
    mean.weights = {name: array.copy() for name, array in trained.weights.items()}
    for name, array in original.weights.items():
        mean.weights[name][: len(array)] = (array + trained.weights[name][: len(array)]) / 2
    return mean


def _losses(structure: StructureModel, rows: list[Row], is_checked: np.ndarray) -> np.ndarray:
    """The weighted loss of each checked row, as in training, when no checked link is known."""
    unknown = (without_link(row) if checked else row for row, checked in zip(rows, is_checked, strict=True))
    by_id = {(row["conversation"], row["id"]): row for row in rows}
    losses = []
    for row, ranking, checked in zip(rows, structure.rank(unknown), is_checked, strict=True):
        if not checked:
            continue
        probabilities = np.exp(ranking.log_probs) + 1e-4  # so that no single message decides
        if row[POSTERIOR] is None:
            is_right = _agreeing(row, ranking, by_id)
            loss = -np.log(probabilities[is_right].sum()) if is_right.any() else 0
        else:
            shares = dict(zip([*row[POSTERIOR].ids, None], np.exp(row[POSTERIOR].log_probs), strict=True))
            target = np.array([shares.get(option, 0) for option in [*ranking.ids, None]])
            loss = -target @ np.log(probabilities) / max(target.sum(), 1e-4)
        losses.append(row[WEIGHT] * loss)
    return np.array(losses)


def _train(
    structure: StructureModel, pieces: Pieces, schedule: Schedule, seed: int, progress: Progress | None = None
) -> None:
    """The M-step, on pieces from `_with_targets`."""
    size = sum(map(len, pieces))
    if size >= _FULL_SIZE:
        add_words(structure, pieces)
    rng = np.random.default_rng(seed)
    blocks = list(make_blocks(structure, [*pieces, *_with_names_masked(pieces)], rng))
    if any(block.weight.any() for block in blocks):
        gentler = replace(schedule, learning_rate=schedule.learning_rate * min(size / _FULL_SIZE, 1) ** 0.5)
        fit(structure, blocks, gentler, rng, progress=progress)


def _with_targets(structure: StructureModel, pieces: Pieces) -> Pieces:
    """The E-step: each message gets a WEIGHT, and a POSTERIOR unless it has only its label to teach."""
    rows = as_conversations(pieces)
    by_id = {(row["conversation"], row["id"]): row for row in rows}
    beliefs = [_belief(row, ranking, by_id) for row, ranking in zip(rows, structure.rank(rows), strict=True)]
    novelty = _NOVELTY**structure.rounds_adapted
    targets: list[Row] = []
    for row, belief, evidence in zip(rows, beliefs, weigh_evidence(pieces, beliefs), strict=True):
        posterior: Ranking | None = Ranking(belief.ids, log_softmax(belief.log_probs + novelty * evidence))
        if given_parents(row) is not None or (has_label(row) and row[POSTERIOR] is None):
            posterior = None
        targets.append({**row, POSTERIOR: posterior, WEIGHT: _LABEL_WEIGHT if has_label(row) else 1.0})
    return _as_pieces(targets)


def _belief(row: Row, ranking: Ranking, by_id: Mapping[tuple[int, str], Row]) -> Ranking:
    """The row's posterior, else the model's `ranking`, without the options that the row's label rules out."""
    belief: Ranking = row[POSTERIOR] or ranking
    if has_label(row) and (is_right := _agreeing(row, belief, by_id)).any():
        return Ranking(belief.ids, log_softmax(np.where(is_right, belief.log_probs.clip(IMPOSSIBLE), 2 * IMPOSSIBLE)))
    return belief


def _agreeing(row: Row, ranking: Ranking, by_id: Mapping[tuple[int, str], Row]) -> np.ndarray:
    """Which options of `ranking` the row's label allows."""
    parents = [by_id.get((row["conversation"], id), {"id": id}) for id in ranking.ids]
    return np.array([agrees_with_label(row, parent) for parent in [*parents, None]])


def _with_names_masked(pieces: Pieces) -> Iterator[list[Row]]:
    """A name gives the link away. With it masked, the same link teaches what else marks a reply in this chat."""
    rng = random.Random(0)
    for piece in pieces:
        masked = drop_names(piece, 0.5, rng)
        changed = [row["text"].strip() != original["text"].strip() for row, original in zip(masked, piece, strict=True)]
        weights = [
            _MASKED_WEIGHT * (lost_name and row[WEIGHT] > 0) for row, lost_name in zip(piece, changed, strict=True)
        ]
        if any(weights):
            yield [{**row, WEIGHT: weight} for row, weight in zip(masked, weights, strict=True)]
