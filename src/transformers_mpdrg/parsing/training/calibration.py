"""Making a confidence mean what it says."""

from collections.abc import Sequence

import numpy as np

from ..network.candidates import CANDIDATES
from ..network.labels import Row, given_parents, is_system, without_link
from ..network.layers import IMPOSSIBLE, log_softmax
from ..network.structure import StructureModel

_FACTORS = np.geomspace(0.5, 3, 61)
_BIASES = np.linspace(-1.5, 1.5, 61)
_FEWEST_LINKS, _FEWEST_STARTS = 100, 30


def calibrate(structure: StructureModel, messages: Sequence[Row]) -> None:
    """Fit two numbers on given links that the model never trained on. Fewer than 100 links change nothing.

    The bias makes it expect as many new threads as there are. The temperature makes its best link right as often as it
    claims.
    """
    scores, accepted = [], []
    for message, ranking in zip(messages, structure.rank(map(without_link, messages)), strict=True):
        parents = given_parents(message)
        if parents is not None and ranking.ids and not is_system(message):
            padding = CANDIDATES - len(ranking.ids)
            scores.append(np.pad(ranking.log_probs, (padding, 0), constant_values=IMPOSSIBLE))
            accepted.append([False] * padding + [option in parents for option in ranking.ids] + [not parents])
    if len(scores) < _FEWEST_LINKS:
        return
    table, is_right = np.array(scores), np.array(accepted)
    is_new = np.arange(CANDIDATES + 1) == CANDIDATES
    # Explicit replies alone never start a thread, and say nothing of how many do.
    if is_right[:, -1].sum() >= _FEWEST_STARTS:
        expected = np.array([np.exp(log_softmax(table + bias * is_new)[:, -1]).sum() for bias in _BIASES])
        bias = float(_BIASES[np.abs(expected - is_right[:, -1].sum()).argmin()])
        table = table + bias * is_new
        structure.new_thread_bias = round(structure.new_thread_bias + bias * structure.temperature, 3)
    right = is_right[np.arange(len(table)), table.argmax(1)]
    errors = [np.mean((np.exp(log_softmax(table / factor).max(1)) - right) ** 2) for factor in _FACTORS]
    structure.temperature = round(structure.temperature * float(_FACTORS[np.argmin(errors)]), 3)
