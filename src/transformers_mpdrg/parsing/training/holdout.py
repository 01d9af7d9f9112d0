"""Hiding some of a chat's given links, to see how often a parser finds them."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..network.labels import Row, given_parents, is_system, without_link


@dataclass(frozen=True)
class Holdout:
    """A `share` of the given links. Which ones depends only on the seed and each message's id."""

    share: float
    seed: int = 0

    def holds(self, row: Row) -> bool:
        """Whether this row's link is one of them."""
        if not self.share or given_parents(row) is None or is_system(row):
            return False
        key = ascii((self.seed, row.get("conversation"), row["id"])).encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) < self.share * 2**64

    def hide(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows, with those links unknown."""
        return (without_link(row) if self.holds(row) else row for row in rows)


@dataclass
class Tally:
    """How many predicted links were among the given ones."""

    total: int = 0
    right: int = 0

    def add(self, predicted: Row, given: Row) -> None:
        """Count one message."""
        self.total += 1
        self.right += (predicted["reply_to"] or [None])[0] in (given["reply_to"] or [None])

    @property
    def caveat(self) -> str:
        """A sentence to put after the figure, if it rests on few links."""
        return " That is too few links to judge by." if self.total < 30 else ""

    def __str__(self) -> str:
        return f"{100 * self.right / max(self.total, 1):.1f}%"


def accuracy(predictions: Iterable[Row], references: Iterable[Row]) -> Tally:
    """Score the same messages, in the same order, wherever a reference has a given link."""
    tally = Tally()
    for predicted, given in zip(predictions, references, strict=True):
        if given_parents(given) is not None and not is_system(given):
            tally.add(predicted, given)
    return tally
