"""Telling a user that a new parse changed links which they may have edited."""

from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import TypeVar

from .network.labels import Row, given_parents, is_system

Linked = TypeVar("Linked", bound=Row)


def link_and_report(
    link: Callable[[Iterable[Row]], Iterable[Linked]], messages: Iterable[Row], report: Callable[[str], None]
) -> Iterator[Linked]:
    """Link a chat lazily, and say at its end how many of the predicted links that it had are now different.

    Args:
        link: Gives one linked row for each message.
        messages: The chat.
        report: Is given the notice, if there is one.
    """
    originals, copies = tee(messages)
    replaced = 0
    for original, row in zip(originals, link(copies), strict=True):
        if original.get("reply_to") is not None and given_parents(original) is None and not is_system(original):
            replaced += list(original["reply_to"]) != row["reply_to"]
        yield row
    if replaced:
        report(
            f"Replaced {replaced:,} predicted link{'s' * (replaced > 1)} that the input had. To keep a link that you "
            'edited, set its reply_source to "given", or put it in a corrections file (--corrections FILE).'
        )
