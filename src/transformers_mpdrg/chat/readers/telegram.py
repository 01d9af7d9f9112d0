"""Telegram Desktop's `result.json`, for one chat or a whole account."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Any

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ..documents import Document
from ..records import Record
from .common.fields import as_text, first_text, joined_parts
from .common.times import TimeReader

_MEDIA = {
    "photo": "photo",
    "file": "file",
    "poll": "poll",
    "contact_information": "contact",
    "location_information": "location",
}
_OWN_KEYS = frozenset(("from_id", "actor", "actor_id", "date_unixtime", "text_entities"))


def knows_record(record: Record) -> bool:
    """Whether this is a Telegram message."""
    fields = record.fields
    in_export = "from" in fields and "date" in fields and "type" in record.header
    return fields.get("type") in ("message", "service") and (in_export or not _OWN_KEYS.isdisjoint(fields))


def read(document: Document) -> Iterator[Message]:
    """One conversation a chat. A post in a forum topic looks like a reply to the topic, and is read as membership."""
    times = TimeReader(document.location, document.context, lambda: (r.fields.get("date") for r in document.records()))
    names: set[str] = set()
    for number, (_, records) in enumerate(groupby(document.records(), lambda record: id(record.header))):
        first = next(records)
        name = first_text(first.header, "name", "type") or document.name
        name = f"{name}/{first_text(first.header, 'id') or number}" if name in names else name
        names.add(name)
        yield from _read_chat(document, name, chain([first], records), times)


def _read_chat(document: Document, name: str, records: Iterable[Record], times: TimeReader) -> Iterator[Message]:
    topic_of: dict[str, str] = {}
    for fields, chat, place in records:
        if "id" not in fields and "date" not in fields and "from" not in fields:
            raise document.error(place, "this is not a Telegram message. Remove it, or check --format.")
        id, parent = as_text(fields.get("id")), as_text(fields.get("reply_to_message_id"))
        peer = as_text(fields.get("reply_to_peer_id"))
        if parent and peer and peer.lstrip("abcdefghijklmnopqrstuvwxyz") != as_text(chat.get("id")):
            document.context.count("references that are not replies in this chat, not linked")
            parent = ""
        topic = id if fields.get("action") == "topic_created" else topic_of.get(parent)
        if topic:
            topic_of[id] = topic
        text = joined_parts(fields.get("text")) or joined_parts(fields.get("text_entities"))
        is_spoken = fields.get("type") not in ("service", "unsupported")
        yield new_message(
            name,
            id,
            first_text(fields, "from_id", "actor_id", "from", "actor"),
            text or _placeholder(fields),
            speaker_name=first_text(fields, "from", "actor"),
            time=times.read(fields.get("date_unixtime") or fields.get("date"), place),
            kind=MESSAGE if is_spoken else SYSTEM,
            reply_to=[parent] if parent and parent != topic else None,
            thread=topic or None,
            is_target=bool(text) and "forwarded_from" not in fields,
        )


def _placeholder(fields: Mapping[str, Any]) -> str:
    media = next((label for key, label in _MEDIA.items() if key in fields), "")
    fallback = "unsupported" if fields.get("type") == "unsupported" else "empty"
    return f"[{(first_text(fields, 'action', 'media_type') or media or fallback).replace('_', ' ')}]"
