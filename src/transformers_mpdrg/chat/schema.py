"""The columns of the message table."""

from typing import TypedDict

GIVEN = "given"


class Message(TypedDict):
    """One row of a chat. `reply_to` is None when the parent is unknown, and `[]` when the message starts a thread."""

    conversation: str
    id: str
    speaker: str
    speaker_name: str | None
    text: str
    time: float | None
    kind: str
    reply_to: list[str] | None
    reply_source: str | None
    reply_confidence: float | None
    thread: str | None
