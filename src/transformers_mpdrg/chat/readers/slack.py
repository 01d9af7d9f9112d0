"""Slack exports: a folder a channel, a JSON list a day, and a user list beside them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ...core.times import machine_time
from ..documents import Document, FileDocument
from ..records import Record
from ..sources import ChatFile
from .common.fields import as_list, as_object, as_text, first_text

_USER_LISTS = ("users.json", "org_users.json")
_LISTS = (*_USER_LISTS, "channels.json", "groups.json", "dms.json", "mpims.json")
_OTHER_FILES = (
    "integration_logs.json",
    "canvases.json",
    "lists.json",
    "huddle_transcripts.json",
    "file_conversations.json",
)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MARKUP = re.compile(r"<([@#!]|(?=[a-z]{2,9}:))([^<>|]+)(?:\|([^<>]*))?>")
_SYSTEM_SUBTYPE = re.compile(
    r"(channel|group|app_conversation|reminder|huddle|sh_room|tabbed_canvas)_|(un)?pinned_item|bot_(add|remove|enable|disable)"
)


def knows_record(record: Record) -> bool:
    """Whether this is a Slack message."""
    fields = record.fields
    has_own_links = not fields.keys().isdisjoint(("id", "reply_to", "parent_id"))
    is_stamped = re.fullmatch(r"\d{10}\.\d{6}", as_text(fields.get("ts"))) and "user" in fields and "text" in fields
    return not has_own_links and (bool(is_stamped) or (fields.get("type") == "message" and "ts" in fields))


def is_companion(file: ChatFile) -> bool:
    """Whether this is one of the lists at the top of an export."""
    name = file.path.name
    return name in _LISTS + _OTHER_FILES and any(file.neighbour(other) for other in _LISTS if other != name)


def channel_of(document: Document) -> str:
    """The day files of one folder make one channel."""
    if document.file and _DAY.fullmatch(document.file.stem):
        return document.location.removesuffix(document.file.path.name)
    return document.location


def read(document: Document) -> Iterator[Message]:
    """`thread_ts` names the thread and not the message answered, so Slack gives threads but no links."""
    file, conversation = document.file, document.name
    if file and _DAY.fullmatch(file.stem):
        conversation = document.name.rpartition("/")[0] or file.path.parent.name or conversation
    names = _user_names(document)
    for number, (fields, _, place) in enumerate(document.records()):
        subtype = as_text(fields.get("subtype"))
        if subtype in ("message_changed", "message_deleted", "message_replied"):
            document.context.count("edit and deletion notices skipped")
            continue
        if "ts" not in fields and "text" not in fields and fields.get("type") != "message":
            raise document.error(place, "this is not a Slack message. Remove it, or check --format.")
        speaker = first_text(fields, "user", "bot_id", "username")
        name = names.get(speaker) or _name(fields) or first_text(as_object(fields.get("bot_profile")), "name")
        if name:
            names[speaker] = name
        text = "" if subtype == "tombstone" else _plain(_text(fields), names)
        stamp = as_text(fields.get("ts"))
        yield new_message(
            first_text(fields, "channel") or conversation,
            stamp or f"{file.stem if file else 'row'}-{number}",
            speaker,
            text or _placeholder(fields),
            speaker_name=name,
            time=machine_time(stamp),
            kind=SYSTEM if _SYSTEM_SUBTYPE.match(subtype) else MESSAGE,
            thread=as_text(fields.get("thread_ts")) or None,
            is_target=bool(text),
        )


def _user_names(document: Document) -> dict[str, str]:
    beside = document.file.neighbour if document.file else lambda name: None
    file = next(filter(None, (beside(folder + name) for folder in ("../", "") for name in _USER_LISTS)), None)
    if file is None:
        return {}
    known = document.context.shared
    if file.location not in known:
        users = (record.fields for record in FileDocument(file, document.context).records())
        known[file.location] = {as_text(user.get("id")): _name(user) for user in users}
    return known[file.location]


def _name(fields: Mapping[str, Any]) -> str:
    profile = as_object(fields.get("profile") or fields.get("user_profile"))
    own_keys = ("username",) if "ts" in fields else ("real_name", "name")
    return first_text(profile, "display_name", "real_name", "name") or first_text(fields, *own_keys)


def _text(fields: Mapping[str, Any]) -> str:
    """Apps put a short notice in `text` and the message in `blocks`. People's `rich_text` blocks only repeat `text`."""
    text, blocks = as_text(fields.get("text")), as_list(fields.get("blocks"))
    if text and all(as_object(block).get("type") == "rich_text" for block in blocks):
        return text
    return max(text, "\n".join(filter(None, map(_block_text, blocks))), key=len)


def _block_text(block: Any) -> str:
    block = as_object(block)
    if block.get("type") in ("button", "actions"):
        return ""
    if block.get("type") == "user":
        return f"<@{as_text(block.get('user_id'))}>"
    parts = [block.get("text"), *as_list(block.get("elements")), *as_list(block.get("fields"))]
    texts = (part if isinstance(part, str) else _block_text(part) for part in parts if part)
    separator = "" if block.get("type") == "rich_text_section" else "\n"
    return separator.join(filter(None, texts)) or as_text(block.get("url"))


def _plain(text: str, names: Mapping[str, str]) -> str:
    def spell(markup: re.Match[str]) -> str:
        sign, target, label = markup.groups()
        if sign == "@":
            return f"@{names.get(target) or label or target}"
        if sign:
            return f"#{label or target}" if sign == "#" else label or f"@{target}"
        return target if not label else label if target.endswith(label) else f"{label} ({target})"

    return _MARKUP.sub(spell, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _placeholder(fields: Mapping[str, Any]) -> str:
    if fields.get("subtype") == "tombstone":
        return "[deleted]"
    return (
        "[file]" if fields.get("files") or fields.get("file") else "[embed]" if fields.get("attachments") else "[empty]"
    )
