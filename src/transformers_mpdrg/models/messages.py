"""Checks the message dicts that a caller gives a pipeline, and puts them in the message table's terms."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any


def given_id(message: Mapping[str, Any], position: int) -> Any:
    """The caller's id for a message: its `id`, of any type, else its position."""
    return position if message.get("id") is None else message["id"]


def given_links(message: Mapping[str, Any]) -> list[Any] | None:
    """`reply_to` as a list. Most chat platforms give a single id."""
    links = message.get("reply_to")
    if links is None:
        return None
    return list(links) if isinstance(links, list | tuple) else [links]


def as_row(message: Any, position: int) -> dict[str, Any]:
    """A copy whose ids and speaker are strings, and whose time is in seconds."""
    if not isinstance(message, Mapping) or not (
        message.get("kind") == "system" or (message.get("speaker") is not None and isinstance(message.get("text"), str))
    ):
        raise ValueError(f'Message {position} must be a dict with a "speaker" and a "text" string.')
    links = given_links(message)
    return {
        **message,
        "id": str(given_id(message, position)),
        "speaker": str(message.get("speaker", "")),
        "time": as_seconds(message.get("time"), f"Message {position}"),
        "reply_to": None if links is None else [str(parent) for parent in links],
    }


def as_seconds(time: Any, owner: str) -> float | None:
    """A number, a `datetime` or an ISO 8601 string as seconds since the epoch."""
    if time is None or isinstance(time, datetime):
        return None if time is None else time.timestamp()
    try:
        try:
            return float(time)
        except ValueError:
            return datetime.fromisoformat(time).timestamp()
    except (TypeError, ValueError):
        raise ValueError(f"{owner} has the time {time!r}. Give seconds, a datetime or an ISO 8601 string.") from None


def refuse_repeated_ids(rows: list[dict[str, Any]]) -> None:
    """Links name messages by id, so no two in a conversation may share one."""
    seen = set()
    for row in rows:
        key = (row.get("conversation"), row["id"])
        if key in seen:
            raise ValueError(f"Two messages have the id {row['id']!r}. Give each its own, or leave all ids out.")
        seen.add(key)
