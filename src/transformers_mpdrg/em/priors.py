"""The built-in priors, log p(addressee | context). They are plug-ins like any other."""

from collections.abc import Callable

from ..data.corpus import TableCandidates
from ..data.parsed import ParserPrior
from ..linking.candidates import Candidates, Prior
from ..linking.evidence import uniform_prior
from ..linking.parser import DiscourseParser
from ..linking.posterior import Scores
from ..models.processing import AddresseeProcessor


class StructuralPrior:
    """The parser's belief, from names, timing and turn-taking in the chat around each example."""

    ranks_outside_window = True

    def __init__(self, processor: AddresseeProcessor) -> None:
        self.processor = processor

    def __call__(self, batch: Candidates) -> Scores:
        if not isinstance(batch, TableCandidates):
            raise TypeError("The parser reads the whole chat, so it needs a batch from a table's `candidates`.")
        return ParserPrior.of(batch.table, DiscourseParser(self.processor.structure), batch.known).at(batch.rows)


# What each value of the `prior` setting builds, from the processor.
BUILT_IN_PRIORS: dict[str, Callable[[AddresseeProcessor], Prior]] = {
    "structure": StructuralPrior,
    "uniform": lambda processor: uniform_prior,
}
