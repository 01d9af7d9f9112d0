"""Links together with the parents that came next, which the thread page offers in review."""

from collections.abc import Iterable, Iterator

from ..linking.links import link_messages
from ..parsing.network.labels import Row
from ..parsing.network.structure import Ranking


def link_with_candidates(
    messages: Iterable[Row], rankings: Iterable[Ranking], *, source: str = "parser", keep_predicted: bool = False
) -> Iterator[Row]:
    """What `DiscourseParser.stream(messages, candidates=True)` gives, from rankings that you made yourself.

    Args:
        messages: Rows of the message table. Given links are kept.
        rankings: One for each message, as `DiscourseParser.rank` yields them.
        source: What made the rankings, for `reply_source`.
        keep_predicted: Keep the links of an earlier parse too.
    """
    return link_messages(zip(messages, rankings, strict=True), source, keep_predicted=keep_predicted, candidates=True)
