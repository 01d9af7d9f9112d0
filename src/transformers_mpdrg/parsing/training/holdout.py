"""Hiding some of a chat's given links and known threads, to see how often a parser finds them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.schema import known_thread
from ..baselines import silence_links
from ..network.labels import Row, given_parents, is_system, without_labels, without_link
from .examples import THREAD

Linker = Callable[[Iterable[Row]], Iterable[Row]]  # one linked row for each row

_EXCERPT = 100  # messages
_MOST_EXCERPTS = 200
_FEWEST_TO_JUDGE_BY = 30


@dataclass(frozen=True)
class Holdout:
    """A `share` of the given links, and of the known threads.

    Links are picked one by one, by their message's id. Threads can be scored only side by side, so they are hidden in
    evenly spread excerpts of 100 messages.
    """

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

    def hide_threads(self, rows: Iterable[Row], excerpts: list[list[Row]]) -> Iterator[Row]:
        """The rows, with the threads of some excerpts unknown. Each of those is added to `excerpts` as it was."""
        excerpt: list[Row] | None = None
        for position, row in enumerate(rows):
            if position % _EXCERPT == 0:
                excerpt = [] if self._holds_excerpt(position // _EXCERPT) and len(excerpts) < _MOST_EXCERPTS else None
                excerpts += [] if excerpt is None else [excerpt]
            if excerpt is not None:
                excerpt.append(row)
            yield row if excerpt is None or _thread_of(row) is None else _without_thread(row)

    def _holds_excerpt(self, number: int) -> bool:
        return round((number + self.seed + 1) * self.share) > round((number + self.seed) * self.share)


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
        return " That is too few links to judge by." if self.total < _FEWEST_TO_JUDGE_BY else ""

    def __str__(self) -> str:
        return f"{100 * self.right / max(self.total, 1):.1f}%"


def accuracy(predictions: Iterable[Row], references: Iterable[Row]) -> Tally:
    """Score the same messages, in the same order, wherever a reference has a given link."""
    tally = Tally()
    for predicted, given in zip(predictions, references, strict=True):
        if given_parents(given) is not None and not is_system(given):
            tally.add(predicted, given)
    return tally


def thread_scores(link: Linker, excerpts: Sequence[Sequence[Row]]) -> dict[str, float] | None:
    """Parse each excerpt with no labels, and score the messages whose thread is known. None if there are none.

    Args:
        link: The parser or rule.
        excerpts: Unbroken parts of a chat.

    Returns:
        `vi`, `one_to_one` and `exact_f1` from 0 to 100, and `num_messages`.
    """
    from ...metrics.threads import thread_metrics

    rows = [
        {**row, "conversation": ascii((number, row.get("conversation")))}
        for number, excerpt in enumerate(excerpts)
        if any(map(_thread_of, excerpt))
        for row in excerpt
    ]
    pairs = [
        (f"{row['conversation']}{linked['thread']}", f"{row['conversation']}{_thread_of(row)}")
        for row, linked in zip(rows, link(map(_without_thread, rows)), strict=True)
        if _thread_of(row) is not None
    ]
    return {**thread_metrics(*np.array(pairs).T), "num_messages": len(pairs)} if pairs else None


def thread_report(link: Linker, excerpts: Sequence[Sequence[Row]], before: dict[str, float] | None = None) -> str:
    """A sentence on `thread_scores`, beside a simple rule's and any from `before` training. Empty with no threads."""
    scores, rule = thread_scores(link, excerpts), thread_scores(silence_links, excerpts)
    if scores is None or rule is None:
        return ""
    report = f"The threads of {scores['num_messages']:,} held-out messages score {scores['one_to_one']:.1f} one-to-one"
    report += f" (VI {scores['vi']:.1f}, exact F1 {scores['exact_f1']:.1f})"
    report += f", and scored {before['one_to_one']:.1f} before training" if before else ""
    report += f"; a new thread after each hour of silence scores {rule['one_to_one']:.1f}."
    return report + " That is too few messages to judge by." * (scores["num_messages"] < 3 * _EXCERPT)


def _thread_of(row: Row) -> str | None:
    return row[THREAD].name if THREAD in row else None if is_system(row) else known_thread(row)


def _without_thread(row: Row) -> Row:
    """A link would give the thread away, so it goes too."""
    return {name: value for name, value in without_labels(row).items() if name != THREAD}
