"""What EM knows between rounds."""

from dataclasses import dataclass, field

from ..data.table import Labels, RowIndices
from ..linking.posterior import Scores

Record = dict[str, float | None]  # one round of `em_history.json`


@dataclass
class EMState:
    """All that a checkpoint must hold for EM to go on, beside the model and its processor."""

    labels: Labels  # the latest label of every example
    selected: RowIndices  # the examples that the current round trains on
    alpha: float  # for the next E-step
    rounds: list[Record] = field(default_factory=list)
    weights: Scores | None = None  # in a round of soft EM, those of the candidates of `selected` [selected, window + 2]
