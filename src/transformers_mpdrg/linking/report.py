"""What a parse did."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from typing import TYPE_CHECKING, cast

from ..core.schema import Message
from ..parsing.network.labels import Row, given_parents, is_system

if TYPE_CHECKING:
    from .evaluation import Evaluation

logger = logging.getLogger(__name__)

Linker = Callable[[Iterable[Row]], Iterator[Row]]  # one linked row for each row


@dataclass
class Report:
    """The predicted `replies` and thread `starts`, the earlier predictions that they `replaced`, and any scores."""

    replies: int = 0
    starts: int = 0
    replaced: int = 0
    evaluation: "Evaluation | None" = None

    def count(self, link: Linker, messages: Iterable[Row]) -> Iterator[Row]:
        """Link a chat lazily. At its end, warn of changed predictions, which the user may have edited."""
        originals, copies = tee(messages)
        for original, row in zip(originals, link(copies), strict=True):
            if given_parents(row) is None and not is_system(row):
                self.replies += bool(row["reply_to"])
                self.starts += not row["reply_to"]
                if original.get("reply_to") is not None and given_parents(original) is None:
                    self.replaced += list(original["reply_to"]) != list(row["reply_to"])
            yield row
        if self.replaced:
            logger.warning(
                f"Replaced {self.replaced:,} predicted link{'s' * (self.replaced > 1)} that the input had. To keep a "
                'link that you edited, set its reply_source to "given", or put it in a corrections file '
                "(--corrections FILE)."
            )

    def __str__(self) -> str:
        summary = f"Predicted {self.replies:,} reply links and {self.starts:,} thread starts."
        return summary if self.evaluation is None else f"{self.evaluation}\n{summary}"


class LinkedChat(Iterator[Message]):
    """The rows of a parse, lazily. Its `report` is complete once they are exhausted."""

    def __init__(self, rows: Iterator[Row], report: Report) -> None:
        self._rows, self.report = rows, report

    def __next__(self) -> Message:
        return cast(Message, next(self._rows))
