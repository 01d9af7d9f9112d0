"""From rankings to rows with links and threads."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .decoding import Ranking
from .text import PARSED_THREAD, given_parents, is_system, known_thread, remember

_REMEMBERED_MESSAGES = 200_000


class ThreadNamer:
    """Follows links through a stream. A thread keeps its known name, or is `parsed:` and its first message's id."""

    def __init__(self) -> None:
        self._conversation: str | None = None
        self._threads: dict[str, str] = {}

    def thread_of(self, message_id: str) -> str:
        """The thread of an earlier message of this conversation. One that is not in the chat names its own."""
        return self._threads.get(message_id) or f"{PARSED_THREAD}{message_id}"

    def name(self, row: Mapping[str, Any]) -> str:
        """The thread of the next row. With several parents it follows the last one listed."""
        if row.get("conversation") != self._conversation:
            self._conversation, self._threads = row.get("conversation"), {}
        thread = known_thread(row)
        if thread is None:
            thread = self.thread_of(row["reply_to"][-1]) if row["reply_to"] else f"{PARSED_THREAD}{row['id']}"
        remember(self._threads, row["id"], thread, _REMEMBERED_MESSAGES)
        return thread


def link_messages(
    ranked: Iterable[tuple[Mapping[str, Any], Ranking]], source: str = "parser"
) -> Iterator[dict[str, Any]]:
    """Copies of the messages with `reply_to`, `reply_source`, `reply_confidence` and `thread` filled in.

    Given links, known threads and other columns are kept. `source` says what predicted the rest.
    """
    threads = ThreadNamer()
    for message, ranking in ranked:
        row = dict(message)
        if given_parents(message) is None:
            best = int(ranking.log_probs.argmax())
            row["reply_to"], row["reply_source"] = ranking.ids[best : best + 1], source
            row["reply_confidence"] = min(math.exp(ranking.log_probs[best]), 1.0)
        else:
            row["reply_source"] = message.get("reply_source") or (None if is_system(message) else "given")
            row.setdefault("reply_confidence", None)
        row["thread"] = threads.name(row)
        yield row
