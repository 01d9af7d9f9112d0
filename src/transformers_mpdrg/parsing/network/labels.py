"""What a message says about its own place in the chat: its given links and its known thread."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...core.schema import GIVEN, SYSTEM

Row = Mapping[str, Any]  # a row of the message table, which needs only `id`, `speaker` and `text`


def is_system(message: Row) -> bool:
    """Whether the message is a line that nobody wrote, such as a join."""
    return message.get("kind") == SYSTEM


def given_parents(message: Row) -> Sequence[str] | None:
    """The message's links, unless something predicted them. Links that name no source count as given."""
    return message.get("reply_to") if message.get("reply_source") in (None, GIVEN) else None


def without_link(message: Row) -> dict[str, Any]:
    """A copy of the message whose parent is unknown."""
    return {**message, "reply_to": None, "reply_source": None, "reply_confidence": None}


def without_labels(message: Row) -> dict[str, Any]:
    """A copy of the message whose parent and thread are both unknown."""
    return {**without_link(message), "thread": None}
