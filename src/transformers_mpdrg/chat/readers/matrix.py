"""Matrix events, as Element exports them or as the API's `chunk`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ...core.times import machine_time
from ..documents import Document
from ..records import Record
from .common.fields import as_object, as_text, first_text

_SPOKEN_TYPES = ("m.room.message", "m.room.encrypted", "m.sticker")
_MEDIA = ("m.image", "m.file", "m.audio", "m.video", "m.location")
_QUOTED_PARENT = re.compile(r"(?:>(?: [^\n]*)?(?:\n|$))++\n?")


def knows_record(record: Record) -> bool:
    """Whether this is a Matrix event."""
    return "sender" in record.fields and as_text(record.fields.get("type")).startswith("m.")


def read(document: Document) -> Iterator[Message]:
    """Edits are applied, and a reply loses the copy of its parent. A thread's fallback reply is not a link."""
    room = _Room(document)
    for event, header, place in document.records():
        if "sender" not in event and "event_id" not in event:
            raise document.error(place, "this is not a Matrix event. Remove it, or check --format.")
        id, sender, event_type = (as_text(event.get(key)) for key in ("event_id", "sender", "type"))
        content, relation = as_object(event.get("content")), _relation(event)
        if event_type in ("m.reaction", "m.room.redaction") or relation.get("rel_type") == "m.replace":
            document.context.count("reaction, edit and deletion events skipped")
            continue
        parent = as_text(as_object(relation.get("m.in_reply_to")).get("event_id"))
        in_thread = relation.get("rel_type") == "m.thread"
        if content and (id, sender) in room.edits:
            content = room.edits[id, sender][1]
        text = _text(event_type, content)
        if parent and (quote := _QUOTED_PARENT.match(text)):
            text = text[quote.end() :]
        if parent and in_thread and relation.get("is_falling_back"):
            document.context.count("references that are not replies in this chat, not linked")
            parent = ""
        yield new_message(
            first_text(header, "room_name") or first_text(event, "room_id") or document.name,
            id,
            sender,
            text or _placeholder(event_type, content),
            speaker_name=room.names.get(sender) or sender.removeprefix("@").partition(":")[0],
            time=_seconds(event),
            kind=MESSAGE if event_type in _SPOKEN_TYPES else SYSTEM,
            reply_to=[room.originals.get(parent, parent)] if parent else None,
            thread=room.threads.get(id),
            is_target=bool(text),
        )


class _Room:
    """What later events say about earlier ones, from a first pass."""

    def __init__(self, document: Document) -> None:
        self.names: dict[str, str] = {}
        self.threads: dict[str, str] = {}
        self.originals: dict[str, str] = {}
        # By original and sender, as an edit counts only when it comes from the same person.
        self.edits: dict[tuple[str, str], tuple[tuple[float, str], Mapping[str, Any]]] = {}
        for event, _, _ in document.records():
            relation = _relation(event)
            if event.get("type") == "m.room.member" and (
                name := first_text(as_object(event.get("content")), "displayname")
            ):
                self.names[first_text(event, "state_key", "sender")] = name
            if relation.get("rel_type") == "m.thread" and (root := as_text(relation.get("event_id"))):
                self.threads[root] = self.threads[as_text(event.get("event_id"))] = root
            self._note_edit(event)
            self._note_edit(as_object(as_object(as_object(event.get("unsigned")).get("m.relations")).get("m.replace")))

    def _note_edit(self, event: Mapping[str, Any]) -> None:
        relation, id = _relation(event), as_text(event.get("event_id"))
        new_content = as_object(as_object(event.get("content")).get("m.new_content"))
        if relation.get("rel_type") == "m.replace" and new_content:
            original = self.originals[id] = as_text(relation.get("event_id"))
            key, rank = (original, as_text(event.get("sender"))), (_seconds(event) or 0.0, id)
            if key not in self.edits or rank > self.edits[key][0]:
                self.edits[key] = rank, new_content


def _relation(event: Mapping[str, Any]) -> Mapping[str, Any]:
    return as_object(as_object(event.get("content")).get("m.relates_to"))


def _seconds(event: Mapping[str, Any]) -> float | None:
    milliseconds = as_text(event.get("origin_server_ts"))
    # No Matrix event is from January 1970, so ten digits are seconds.
    is_short = milliseconds.isdecimal() and len(milliseconds) < 10
    return int(milliseconds) / 1000 if is_short else machine_time(event.get("origin_server_ts"))


def _text(event_type: str, content: Mapping[str, Any]) -> str:
    body = as_text(content.get("body"))
    if content.get("msgtype") in _MEDIA:
        # `body` is the file's name, unless that has a key of its own; then it is a caption.
        return body if first_text(content, "filename") not in ("", body) else ""
    return body if event_type == "m.room.message" and content.get("msgtype") != "m.bad.encrypted" else ""


def _placeholder(event_type: str, content: Mapping[str, Any]) -> str:
    if not content and event_type in _SPOKEN_TYPES:
        return "[deleted]"
    return f"[{(first_text(content, 'msgtype', 'membership') or event_type or 'empty').rpartition('.')[2]}]"
