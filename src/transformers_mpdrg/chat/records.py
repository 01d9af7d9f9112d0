"""The unit that JSON, CSV, Parquet and data sets have in common, and how to read its values."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

MESSAGE_LISTS = ("messages", "utterances", "conversations", "conversation", "turns", "dialogue", "dialog", "chunk")
WRAPPERS = ("chats", "left_chats", "list", "data", "rows", "items", "records", "results")
_CONTENT_KEYS = frozenset(("text", "content", "message", "body", "speaker", "sender", "author", "edus", "context"))
_HOLDER_KEYS = frozenset(MESSAGE_LISTS + WRAPPERS)
NO_HEADER: Mapping[str, Any] = {}


class Record(NamedTuple):
    """A row or JSON object, the object whose list it came from (such as an export's header), and where it is."""

    fields: Mapping[str, Any]
    header: Mapping[str, Any]
    place: str


def holds_records(key: str, siblings: Mapping[str, Any]) -> bool:
    """Whether a list or object under `key` holds the records, and is not just one field of a record."""
    return key in MESSAGE_LISTS or (key in WRAPPERS and _CONTENT_KEYS.isdisjoint(siblings))


def unnest(value: Any, header: Mapping[str, Any], place: str) -> Iterator[Record]:
    """The records in a value, which is one itself unless it holds a list such as `messages`."""
    if isinstance(value, list):
        for item in value:
            # A list of lists is a list of conversations, and a header object of its own marks each.
            yield from unnest(item, {} if isinstance(item, list) else header, place)
    elif isinstance(value, Mapping):
        holders = [] if _HOLDER_KEYS.isdisjoint(value) else [key for key in value if _is_holder(key, value)]
        for key in holders:
            yield from unnest(value[key], value, place)
        if not holders:
            yield Record(value, header, place)
    elif value is not None:
        yield Record({"": value}, header, place)


def _is_holder(key: str, siblings: Mapping[str, Any]) -> bool:
    value = siblings[key]
    if isinstance(value, list):
        return holds_records(key, siblings) and (not value or isinstance(value[0], Mapping | list))
    return isinstance(value, Mapping) and key in WRAPPERS and holds_records(key, siblings)


def plain_key(key: object) -> str:
    """A column's name without case, spaces or punctuation, so that `User Name` and `user_name` are one."""
    return re.sub(r"[\W_]+", "", str(key)).casefold()


def as_text(value: Any) -> str:
    """A scalar as text. Null is empty, and the 7.0 that pandas makes of an id is 7."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or isinstance(value, list | Mapping) else str(value)


def as_object(value: Any) -> Mapping[str, Any]:
    """An optional JSON object, empty where it is absent."""
    return value if isinstance(value, Mapping) else {}


def as_list(value: Any) -> list[Any]:
    """An optional JSON list, empty where it is absent."""
    return value if isinstance(value, list) else []


def first_text(fields: Mapping[str, Any], *keys: str) -> str:
    """The first of these fields that is not empty."""
    for key in keys:
        if text := as_text(fields.get(key)):
            return text
    return ""


def joined_parts(value: Any) -> str:
    """Text given as a string or as a list of strings and typed parts. A part without text becomes `[its type]`."""
    if not isinstance(value, list):
        return as_text(value)
    return "".join(
        as_text(part) if not isinstance(part, Mapping) else as_text(part.get("text", f"[{as_text(part.get('type'))}]"))
        for part in value
    )
