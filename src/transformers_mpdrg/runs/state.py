"""What EM knows between rounds."""

from dataclasses import dataclass, field
from typing import Any

from ..data.corpus import Labels, Rows


@dataclass
class EMState:
    """All that a checkpoint must hold for EM to go on, beside the weights."""

    labels: Labels  # the latest label of every example
    selected: Rows  # the examples that the current round trains on
    alpha: float  # for the next E-step
    likelihood_weight: float
    rounds: list[dict[str, Any]] = field(default_factory=list)
