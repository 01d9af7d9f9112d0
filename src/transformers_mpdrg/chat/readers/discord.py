"""DiscordChatExporter's JSON: one channel a file, or a part of one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ..documents import Document
from ..records import Record
from .common.fields import as_list, as_object, as_text, first_text
from .common.times import TimeReader

# Kinds that the exporter has no name for come as numbers. 20 and 23 are a bot's answers to commands.
_LINKING_TYPES = ("", "Default", "Reply", "0", "19")
_SPOKEN_TYPES = (*_LINKING_TYPES, "20", "23", "ChatInputCommand", "ContextMenuCommand")
_RAW_MENTION = re.compile(r"<@!?(\d+)>")
_RAW_EMOJI = re.compile(r"<a?(:\w+:)\d+>")
_PLACEHOLDERS = {"attachments": "[file]", "stickers": "[sticker]", "embeds": "[embed]"}


def knows_record(record: Record) -> bool:
    """Whether this is a Discord message."""
    author = as_object(record.fields.get("author"))
    in_export = "guild" in record.header or isinstance(record.header.get("channel"), dict)
    return bool(author) and (in_export or "isBot" in author or "discriminator" in author)


def channel_of(document: Document) -> str:
    """The parts of a channel make one conversation, as replies cross them."""
    record = next(document.records(), None)
    return (record and as_text(as_object(record.header.get("channel")).get("id"))) or document.location


def read(document: Document) -> Iterator[Message]:
    """Replies within the channel are links. Forwards, pins and thread starters have a reference too, but are not."""
    times = TimeReader(
        document.location, document.context, lambda: (r.fields.get("timestamp") for r in document.records())
    )
    for fields, header, place in document.records():
        if "author" not in fields and "content" not in fields and "timestamp" not in fields:
            raise document.error(place, "this is not a Discord message. Remove it, or check --format.")
        channel, author = as_object(header.get("channel")), as_object(fields.get("author"))
        channel_id = first_text(channel, "id") or first_text(fields, "channel_id")
        message_type = as_text(fields.get("type"))
        reference = as_object(fields.get("reference") or fields.get("message_reference"))
        is_forward = as_text(reference.get("type")) in ("Forward", "1") or bool(fields.get("forwardedMessage"))
        parent = first_text(reference, "messageId", "message_id")
        elsewhere = channel_id and first_text(reference, "channelId", "channel_id") not in ("", channel_id)
        if parent and (is_forward or elsewhere or message_type not in _LINKING_TYPES):
            document.context.count("references that are not replies in this chat, not linked")
            parent = ""
        text = _text(fields) or _text(as_object(fields.get("forwardedMessage")))
        yield new_message(
            first_text(channel, "name") or channel_id or document.name,
            as_text(fields.get("id")),
            first_text(author, "id", "name", "username"),
            text or next((label for key, label in _PLACEHOLDERS.items() if fields.get(key)), "[empty]"),
            speaker_name=_name(author),
            time=times.read(fields.get("timestamp"), place),
            kind=MESSAGE if message_type in _SPOKEN_TYPES else SYSTEM,
            reply_to=[parent] if parent else None,
            thread=channel_id if channel_id and "Thread" in as_text(channel.get("type")) else None,
            is_target=bool(text) and not is_forward,
        )


def _name(user: Mapping[str, Any]) -> str:
    return first_text(user, "nickname", "global_name", "name", "username")


def _text(fields: Mapping[str, Any]) -> str:
    text = as_text(fields.get("content"))
    if "<" not in text:
        return text
    # `mentions` only spells out what the text says: it can also list the person replied to, which is the label.
    names = {as_text(user.get("id")): _name(user) for user in map(as_object, as_list(fields.get("mentions")))}
    return _RAW_EMOJI.sub(r"\1", _RAW_MENTION.sub(lambda mention: f"@{names.get(mention[1]) or mention[1]}", text))
