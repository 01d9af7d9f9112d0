"""The built-in priors, log p(addressee | context). They are plug-ins like any other."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.candidates import Candidates, Mask, Prior, SurroundingChat
from ..core.windows import ranking_columns
from ..models.posterior import Scores, log_sum
from ..models.processing import AddresseeProcessor
from ..parsing.network.structure import Ranking
from ..parsing.training.adaptation import adapt_structure


def uniform_prior(batch: Candidates) -> Scores:
    """The paper's prior: every candidate is as likely as any other."""
    return np.zeros(batch.mask.shape)


class StructuralPrior:
    """The parser's belief, from names, timing and turn-taking in the chat around each example.

    Args:
        processor: Holds the structural model, and saves it with each checkpoint.
        learns: Whether `update` trains that model.
    """

    ranks_outside_window = True

    def __init__(self, processor: AddresseeProcessor, *, learns: bool = True) -> None:
        self.processor, self.learns = processor, learns

    def __call__(self, batch: Candidates) -> Scores:
        return _by_column(batch, self._rankings(_chat_around(batch)))

    def update(self, batch: Candidates, log_posterior: Scores, keep: Mask, rng: np.random.Generator) -> None:
        """The prior's share of the M-step: learn the kept examples' posteriors, and the chat around all of them.

        Args:
            batch: Examples that the E-step has just labelled.
            log_posterior: Theirs, shaped like `batch.mask`.
            keep: Which of them were selected.
            rng: The same on every rank.
        """
        if not self.learns:
            return
        chat = _chat_around(batch)
        rankings = self._rankings(chat)
        # The structural model ranks more than the window, so its rankings take on the posterior's ratio to the prior.
        was_candidate = np.isfinite(log_posterior)
        log_prior = np.where(was_candidate, _by_column(batch, rankings), -np.inf)
        with np.errstate(invalid="ignore"):
            log_ratio = np.where(was_candidate, log_posterior - (log_prior - log_sum(log_prior)), 0.0)

        posteriors = {}
        for row in np.flatnonzero(keep).tolist():
            ranking, message = rankings[row], chat.messages[chat.positions[row]]
            columns = ranking_columns(batch.examples[row]["messages"], ranking.ids)
            log_probs = ranking.log_probs + np.nan_to_num(log_ratio[row, columns], posinf=0.0)
            posteriors[message["conversation"], message["id"]] = Ranking(ranking.ids, log_probs.astype(np.float32))
        adapt_structure(self.processor.structure, chat.messages, posteriors, seed=int(rng.integers(2**31)))

    def _rankings(self, chat: SurroundingChat) -> list[Ranking]:
        wanted = set(chat.positions)
        rankings = self.processor.structure.rank(chat.messages)
        return [ranking for position, ranking in enumerate(rankings) if position in wanted]


# What each value of the `prior` setting builds, from the processor and `update_structure`.
BUILT_IN_PRIORS: dict[str, Callable[[AddresseeProcessor, bool], Prior]] = {
    "structure": lambda processor, learns: StructuralPrior(processor, learns=learns),
    "uniform": lambda processor, learns: uniform_prior,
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
