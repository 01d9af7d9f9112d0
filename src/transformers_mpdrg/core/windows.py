"""Cuts a stream of messages into examples. The one place where message ids become positions in a context."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from .errors import InputError
from .mentions import Roster
from .schema import SYSTEM

# Negative, so that they index the last two columns of a table of scores [..., window + 2].
NEW_THREAD = -1
OUTSIDE_WINDOW = -2
DEFAULT_WINDOW = 8


def slide_window(messages: Iterable[Mapping[str, Any]], window: int) -> Iterator[dict[str, Any]]:
    """Yield a copy of every message with two more keys. Each conversation's messages must come together.

    The key `messages` is its context: the earlier messages of its conversation, system lines left out. `response` is
    its text without the leading names that would give the addressee away. The messages of a context have that too.
    """
    if window < 1:
        raise InputError(f"window is {window}, but a context needs at least 1 message.")
    conversation = object()  # equal to no name, so that the first message starts a conversation
    for message in messages:
        if message.get("conversation") != conversation:
            conversation = message.get("conversation")
            context: deque[Mapping[str, Any]] = deque(maxlen=window)
            roster = Roster()
        if message.get("kind") == SYSTEM:
            yield {**message, "messages": [], "response": ""}
            continue
        with_response = {**message, "response": roster.strip_address(message["text"])}
        yield {**with_response, "messages": list(context)}
        context.append(with_response)
        roster.hear(message)


def parent_positions(context: Sequence[Mapping[str, Any]], reply_to: Sequence[str] | None) -> list[int] | None:
    """Where the parents stand in `context`, the latest last; `[NEW_THREAD]`, `[OUTSIDE_WINDOW]`, or None if unknown."""
    if reply_to is None:
        return None
    if not reply_to:
        return [NEW_THREAD]
    inside = [position for position, message in enumerate(context) if message.get("id") in reply_to]
    return inside or [OUTSIDE_WINDOW]


def parent_ids(context_ids: Sequence[str], addressee: int) -> list[str] | None:
    """The `reply_to` value of a position in a window: empty for `NEW_THREAD`, and None for `OUTSIDE_WINDOW`."""
    if addressee == OUTSIDE_WINDOW:
        return None
    return [] if addressee == NEW_THREAD else [context_ids[addressee]]


def ranking_columns(context: Sequence[Mapping[str, Any]], ranked_ids: Sequence[str]) -> list[int]:
    """The position of each id that the parser ranked, or `OUTSIDE_WINDOW`; then `NEW_THREAD` for its last option."""
    positions = {message["id"]: position for position, message in enumerate(context)}
    return [*(positions.get(parent, OUTSIDE_WINDOW) for parent in ranked_ids), NEW_THREAD]
