"""From rankings to rows with links and threads."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from ...core.schema import GIVEN, PARSED_THREAD, known_thread
from .decoding import Ranking
from .labels import Row, given_parents, is_system
from .text import remember


class ThreadNamer:
    """Follows links through a stream. A thread keeps its known name, or is `parsed:` and its first message's id.

    Args:
        capacity: How many of a conversation's latest messages it remembers, at least.
    """

    def __init__(self, capacity: int = 200_000) -> None:
        self._capacity = capacity
        self._conversation: str | None = None
        self._threads: dict[str, str] = {}

    def __contains__(self, message_id: str) -> bool:
        return message_id in self._threads

    def thread_of(self, message_id: str) -> str:
        """The thread of an earlier message of this conversation. One that is not in the chat names its own."""
        return self._threads.get(message_id) or f"{PARSED_THREAD}{message_id}"

    def name(self, row: Row) -> str:
        """The thread of the next row. With several parents it follows the last one listed."""
        if row.get("conversation") != self._conversation:
            self._conversation, self._threads = row.get("conversation"), {}
        thread = known_thread(row)
        if thread is None:
            thread = self.thread_of(row["reply_to"][-1]) if row["reply_to"] else f"{PARSED_THREAD}{row['id']}"
        remember(self._threads, row["id"], thread, self._capacity)
        return thread


def link_message(message: Row, ranking: Ranking, threads: ThreadNamer, source: str = "parser") -> dict[str, Any]:
    """A copy of the message with `reply_to`, `reply_source`, `reply_confidence` and `thread` filled in.

    Args:
        message: The next message. Its given link, known thread and other columns are kept.
        ranking: Where it may attach.
        threads: The namer that has seen the messages before it.
        source: What made the ranking, for `reply_source`.
    """
    row = dict(message)
    if given_parents(message) is None:
        best = int(ranking.log_probs.argmax())
        row["reply_to"] = ranking.ids[best : best + 1]  # empty for the last option, "new thread"
        row["reply_source"] = source
        row["reply_confidence"] = min(math.exp(ranking.log_probs[best]), 1.0)
    else:
        row["reply_source"] = message.get("reply_source") or (None if is_system(message) else GIVEN)
        row.setdefault("reply_confidence", None)
    row["thread"] = threads.name(row)
    return row


def link_messages(ranked: Iterable[tuple[Row, Ranking]], source: str = "parser") -> Iterator[dict[str, Any]]:
    """Apply `link_message` to a chat, lazily.

    Args:
        ranked: Each message with its ranking, in order.
        source: What made the rankings, for `reply_source`.
    """
    threads = ThreadNamer()
    for message, ranking in ranked:
        yield link_message(message, ranking, threads, source)
