"""Fitting the structural model to one chat: the M-step."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..models.structure import Ranking, StructureModel
from .fitting import Schedule, fit
from .lessons import POSTERIOR, Row, conversations_of, make_lessons


def adapt_structure(
    structure: StructureModel, messages: Sequence[Row], posteriors: Mapping[tuple[str, str], Ranking], *, seed: int = 0
) -> None:
    """Train `structure` in place on the chat's given links and on `posteriors`, keyed by conversation and id."""
    rng = np.random.default_rng(seed)
    rows = ({**row, POSTERIOR: posteriors.get((row.get("conversation"), row["id"]))} for row in messages)
    lessons = list(make_lessons(structure, conversations_of(rows), rng))
    if any(lesson.weight.any() for lesson in lessons):
        fit(structure, lessons, Schedule(epochs=1, learning_rate=3e-4), rng)
