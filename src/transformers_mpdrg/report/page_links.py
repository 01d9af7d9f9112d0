"""Links together with the parents that came next, which the thread page offers in review."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..parsing.network.labels import Row
from ..parsing.network.links import ThreadNamer, link_message
from ..parsing.network.structure import Ranking

_MOST_CANDIDATES = 4


def link_with_candidates(
    messages: Iterable[Row], rankings: Iterable[Ranking], *, source: str = "parser", keep_predicted: bool = False
) -> Iterator[Row]:
    """Link messages as the parser does, and add `reply_candidates` for `write_thread_page`.

    That column maps the ids of the likeliest parents to their probabilities. The key None stands for a new thread.

    Example:
        >>> linked = link_with_candidates(messages, StructureModel.from_pretrained().rank(messages))
        >>> write_thread_page(linked, "threads.html", title="Support")

    Args:
        messages: Rows of the message table. Given links are kept.
        rankings: One for each message, from `StructureModel.rank` or `rank_with_model`.
        source: What made the rankings, for `reply_source`.
        keep_predicted: Keep the links of an earlier parse too.
    """
    threads = ThreadNamer()
    for message, ranking in zip(messages, rankings, strict=True):
        if keep_predicted and message.get("reply_to") is not None:
            row = {**message, "thread": threads.name(message)}
        else:
            row = link_message(message, ranking, threads, source)
        yield {**row, "reply_candidates": _likeliest(ranking)}


def _likeliest(ranking: Ranking) -> dict[str | None, float]:
    probabilities = np.exp(ranking.log_probs)
    best_parents = np.argsort(-probabilities[:-1])[:_MOST_CANDIDATES]
    candidates: dict[str | None, float] = {ranking.ids[index]: float(probabilities[index]) for index in best_parents}
    candidates[None] = float(probabilities[-1])
    return candidates
