"""Making a confidence mean what it says."""

from collections.abc import Sequence

import numpy as np

from ..models.structure import StructureModel
from ..models.structure_features import CANDIDATES
from ..models.structure_network import IMPOSSIBLE, log_softmax
from ..models.structure_text import given_parents, is_system
from .lessons import Row, without_link

_FACTORS = np.geomspace(0.5, 3, 61)
_FEWEST_LINKS = 100


def calibrate(structure: StructureModel, messages: Sequence[Row]) -> None:
    """Set the temperature so that the best link is right as often as it claims, on links that it never trained on."""
    scores, right = [], []
    for message, ranking in zip(messages, structure.rank(map(without_link, messages)), strict=True):
        parents = given_parents(message)
        if parents is not None and ranking.ids and not is_system(message):
            scores.append(np.pad(ranking.log_probs, (0, CANDIDATES - len(ranking.ids)), constant_values=IMPOSSIBLE))
            right.append([*ranking.ids, None][ranking.log_probs.argmax()] in (parents or [None]))
    if len(right) < _FEWEST_LINKS:
        return
    table = np.array(scores)
    errors = [np.mean((np.exp(log_softmax(np, table / factor).max(1)) - right) ** 2) for factor in _FACTORS]
    structure.temperature = round(structure.temperature * float(_FACTORS[np.argmin(errors)]), 3)
