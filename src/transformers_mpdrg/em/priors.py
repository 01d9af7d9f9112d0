"""The built-in priors, log p(addressee | context). They are plug-ins like any other."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.candidates import Candidates, Prior, SurroundingChat
from ..core.windows import ranking_columns
from ..models.posterior import Scores
from ..models.processing import AddresseeProcessor
from ..parsing.network.structure import Ranking


def uniform_prior(batch: Candidates) -> Scores:
    """The paper's prior: every candidate is as likely as any other."""
    return np.zeros(batch.mask.shape)


class StructuralPrior:
    """The parser's belief, from names, timing and turn-taking in the chat around each example."""

    ranks_outside_window = True

    def __init__(self, processor: AddresseeProcessor) -> None:
        self.processor = processor

    def __call__(self, batch: Candidates) -> Scores:
        return _by_column(batch, self._rankings(_chat_around(batch)))

    def _rankings(self, chat: SurroundingChat) -> list[Ranking]:
        wanted = set(chat.positions)
        rankings = self.processor.structure.rank(chat.messages)
        return [ranking for position, ranking in enumerate(rankings) if position in wanted]


# What each value of the `prior` setting builds, from the processor.
BUILT_IN_PRIORS: dict[str, Callable[[AddresseeProcessor], Prior]] = {
    "structure": StructuralPrior,
    "uniform": lambda processor: uniform_prior,
}


def _chat_around(batch: Candidates) -> SurroundingChat:
    if batch.surrounding_chat is None:
        raise TypeError("The structural prior reads the chat around its examples, so it needs batch.surrounding_chat.")
    return batch.surrounding_chat()


def _by_column(batch: Candidates, rankings: Sequence[Ranking]) -> Scores:
    """The rankings in the shape of `batch.mask`, with all messages before the window added up in one column."""
    table = np.full(batch.mask.shape, -np.inf)
    for row, example, ranking in zip(table, batch.examples, rankings, strict=True):
        np.logaddexp.at(row, ranking_columns(example["messages"], ranking.ids), ranking.log_probs)
    return table
