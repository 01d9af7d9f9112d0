"""Labelled messages, turned into the arrays that the structural network trains on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..network.features import Features, Stretch
from ..network.labels import Row, given_parents, is_system
from ..network.structure import Ranking, StructureModel
from ..network.text import WINDOW

POSTERIOR = "_posterior"  # a Ranking to learn for a row that has no given link
WEIGHT = "_weight"  # how much a row counts, 1 by default

_LESSON_SIZE = 2000
_UNWRITTEN_SHARE = 0.1  # of labelled messages, shown without their text to teach `choose`
_PARTLY_GIVEN_SHARE = 0.25  # of conversations, which show some of their labels as history


class Lesson(NamedTuple):
    """M consecutive messages of whole conversations."""

    features: Features
    speaker: np.ndarray  # [M]
    own_last: np.ndarray  # [M]
    given: np.ndarray  # [M] the distance of a link that is shown as history, else -1
    targets: np.ndarray  # [M, C]
    any_of: np.ndarray  # [M] the targets are all acceptable, rather than a distribution
    weight: np.ndarray  # [M] 0 without a label among the candidates


def conversations_of(messages: Iterable[Row]) -> Iterator[list[Row]]:
    """Each conversation without its system lines, which the structural model never sees."""
    written = (message for message in messages if not is_system(message))
    return (list(group) for _, group in groupby(written, lambda message: message.get("conversation")))


def is_labelled(row: Row) -> bool:
    """Whether there is anything to learn from this row."""
    return given_parents(row) is not None or row.get(POSTERIOR) is not None


def labelled_pieces(conversation: Sequence[Row]) -> Iterator[list[Row]]:
    """The labelled stretches of a conversation, each with a window of context, and none much over a lesson long."""
    labelled = [index for index, row in enumerate(conversation) if is_labelled(row) and row.get(WEIGHT, 1)]
    first = 0
    for place, index in enumerate(labelled):
        following = labelled[place + 1] if place + 1 < len(labelled) else None
        if following is None or following - index > WINDOW or index - labelled[first] >= _LESSON_SIZE:
            start = labelled[first]
            context = [{**row, WEIGHT: 0.0} for row in conversation[max(start - WINDOW, 0) : start]]
            after = [{**row, WEIGHT: 0.0} for row in conversation[index + 1 : index + 1 + WINDOW // 4]]
            yield [*context, *conversation[start : index + 1], *after]
            first = place + 1


def make_lessons(
    structure: StructureModel, conversations: Iterable[Sequence[Row]], rng: np.random.Generator
) -> Iterator[Lesson]:
    """Describe conversations, which hold no system lines, with the model's vocabulary."""
    rows: list[Row] = []
    shown: list[float] = []
    pieces = (piece for conversation in conversations for piece in labelled_pieces(conversation))
    for number, piece in enumerate(pieces):
        rows.extend({**row, "conversation": number} for row in piece)
        shown.extend([rng.random() if rng.random() < _PARTLY_GIVEN_SHARE else 0] * len(piece))
        if len(rows) >= _LESSON_SIZE // 2:
            yield _lesson(structure, rows, np.array(shown), rng)
            rows, shown = [], []
    if rows:
        yield _lesson(structure, rows, np.array(shown), rng)


def _lesson(structure: StructureModel, rows: list[Row], shown: np.ndarray, rng: np.random.Generator) -> Lesson:
    stretch = Stretch(list(filter(None, structure.read(rows))), structure.rarity)
    unwritten = (stretch.given >= 0) & (rng.random(len(rows)) < _UNWRITTEN_SHARE)
    features = stretch.features(stretch.index, unwritten)
    ids = [row["id"] for row in rows] + [None]
    targets = np.zeros(features.candidates.shape, np.float32)
    for index, (row, candidates) in enumerate(zip(rows, features.candidates.tolist(), strict=True)):
        if is_labelled(row):
            shares = _target_shares(row)
            targets[index] = [shares.get(ids[candidate], 0) for candidate in candidates]
    targets *= features.allowed
    total, any_of = targets.sum(1), stretch.given >= 0
    return Lesson(
        features=features._replace(pairs=features.pairs.astype(np.float16)),
        speaker=stretch.speaker,
        own_last=stretch.own_last,
        given=np.where(unwritten | (rng.random(len(rows)) < shown), stretch.given, -1),
        targets=targets / np.where(any_of, 1, np.maximum(total, 1e-6))[:, None].astype(np.float32),
        any_of=any_of,
        weight=np.array([row.get(WEIGHT, 1.0) for row in rows], np.float32) * (total > 0.5),
    )


def _target_shares(row: Row) -> dict[str | None, float]:
    """The label by parent id; None is "new thread"."""
    parents = given_parents(row)
    if parents is not None:
        return dict.fromkeys(parents, 1.0) if parents else {None: 1.0}
    posterior: Ranking = row[POSTERIOR]
    return dict(zip([*posterior.ids, None], np.exp(posterior.log_probs).tolist(), strict=True))
