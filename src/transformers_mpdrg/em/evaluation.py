"""Runs a model over validation examples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.corpus import Corpus, Rows
from ..data.sampling import shard_for_round
from .e_step import EStep, Evidence
from .selection import Labels
from .validation import Gold, latest_parent


class Validation(NamedTuple):
    """The examples to validate on, and whose given links the structural model may see meanwhile."""

    corpus: Corpus
    rows: Rows
    known: NDArray[np.bool_]

    @classmethod
    def of(cls, examples: Any, name: str, limit: int | None) -> "Validation":
        """Those of `examples` that have given links, or all if none has; at most `limit`, the same in every run."""
        corpus = Corpus(examples, name)
        rows = np.flatnonzero(corpus.has_gold) if corpus.has_gold.any() else np.arange(len(corpus))
        return cls(corpus, shard_for_round(rows, limit or len(rows), 1, seed=0), np.zeros(len(corpus), dtype=bool))

    def score(self, e_step: EStep) -> tuple[Evidence, Gold, Labels]:
        """The evidence on every candidate, the given links, and the addressee that each response has."""
        evidence = e_step.score(self.corpus, self.rows, self.known, prune=False, description="Validation")
        gold = self.corpus.gold(self.rows)
        return evidence, gold, latest_parent(gold, self.corpus.first_labels[self.rows])

    def replies(self, e_step: EStep, labels: Labels, **settings: Any) -> tuple[Rows, list[str], list[str]]:
        """For the examples whose addressee is in the window: their rows, the model's replies and the true ones."""
        rows = self.rows[labels >= 0]
        if not len(rows):
            return rows, [], []
        replies = e_step.generate(self.corpus, rows, labels[labels >= 0].tolist(), **settings)
        return rows, replies, [example["response"] for example in self.corpus.take(rows, "response")]
