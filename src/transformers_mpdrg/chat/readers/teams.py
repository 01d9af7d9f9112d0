"""Microsoft Teams: the `chatMessage` objects of Microsoft Graph, from channels and from chats."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ...core.times import machine_time
from ..containers.html import html_text
from ..documents import Document
from ..ordering import Order
from ..records import Fields, Record
from .common.bridges import speaker_behind
from .common.fields import as_count, as_object, as_text, first_text, object_at, objects_in
from .common.markup import as_lines, texts_under
from .common.times import TimeReader

ORDER = Order.BY_TIME

_MENTION = re.compile(r'<at id="?(\d{1,9})"?>')
_QUOTED_REPLY = re.compile(r'<blockquote(?=[^<>]*schema\.skype\.com/Reply)(?=[^<>]*?itemid="(\d+)")[^<>]*>')
_CARD_TEXT_KEYS = ("title", "subtitle", "text", "value")


def knows_record(record: Record) -> bool:
    """Whether this is a Teams message. Outlook's mail has the same body and date, but none of these keys."""
    keys = record.fields.keys()
    is_chat = not keys.isdisjoint(("messageType", "replyToId", "chatId", "channelIdentity"))
    has_teams_sender = "user" in as_object(record.fields.get("from"))
    return {"createdDateTime", "body"} <= keys and (is_chat or has_teams_sender)


def part_of(document: Document) -> str:
    """Graph gives a channel in pages, and each thread's replies in pages of their own, so all are read together."""
    return "teams"


def read(document: Document) -> Iterator[Message]:
    """`replyToId` names a thread's first post, so it gives the thread. A quoted message is a link."""
    times = TimeReader.for_field(document, "createdDateTime")
    roots = {as_text(record.fields.get("replyToId")) for record in document.records()}
    for post, _, place in document.records():
        if "body" not in post and "createdDateTime" not in post:
            raise document.error(place, "this is not a Teams message. Remove it, or check --format.")
        id, replies = as_text(post.get("id")), objects_in(post.get("replies"))
        channel = first_text(object_at(post, "channelIdentity"), "channelId")
        conversation = channel or first_text(post, "chatId") or document.name
        # In a channel every post that is not a reply starts a thread. A chat has no threads.
        thread = first_text(post, "replyToId") or (id if channel or replies or id in roots else "")
        document.context.expect_replies((conversation, thread), as_count(post.get("replies@odata.count")))
        for fields in (post, *replies):
            message = _message(document, fields, conversation, thread)
            message["time"] = times.read(fields.get("createdDateTime"), place)
            message["is_private"] = not channel and bool(first_text(post, "chatId"))
            # Pages that were saved at different times may hold a message before and after a change.
            if fields.get("deletedDateTime"):
                document.context.coverage.revise(conversation, message["id"], None)
            elif edited := machine_time(fields.get("lastEditedDateTime")):
                document.context.coverage.revise(conversation, message["id"], message["text"], edited)
            if thread and message["id"] != thread:
                document.context.replies_found[conversation, thread] += 1
            yield message


def _message(document: Document, fields: Fields, conversation: str, thread: str) -> Message:
    sender = object_at(fields, "from", "user") or object_at(fields, "from", "application")
    speaker, name = first_text(sender, "id", "displayName"), first_text(sender, "displayName")
    if not object_at(fields, "from", "user"):
        speaker = speaker_behind(speaker, name, document.context)
    mentioned = (object_at(mention, "mentioned", "user") for mention in objects_in(fields.get("mentions")))
    for user in (object_at(fields, "from", "user"), *mentioned):
        document.context.people.add(first_text(user, "id"), first_text(user, "displayName"))
    attachments = objects_in(fields.get("attachments"))
    body, parents = _body(fields)
    parents += [_quoted_id(quote) for quote in attachments if quote.get("contentType") == "messageReference"]
    text = as_lines([first_text(fields, "subject"), body, *map(_card_text, attachments)])
    if fields.get("deletedDateTime"):
        text = ""
    is_event = as_text(fields.get("messageType")) not in ("", "message") or bool(fields.get("eventDetail"))
    return new_message(
        conversation,
        as_text(fields.get("id")),
        speaker,
        text or _placeholder(fields),
        speaker_name=name,
        kind=SYSTEM if is_event else MESSAGE,
        reply_to=list(filter(None, parents)) or None,
        thread=thread,
        is_target=bool(text) and not is_event,
    )


def _body(fields: Fields) -> tuple[str, list[str]]:
    """The text, and the id of a message that it quotes. The quotation is removed, as it would give the link away."""
    body = as_object(fields.get("body"))
    content = as_text(body.get("content"))
    if as_text(body.get("contentType")).lower() != "html":
        return content, []
    parents = []
    if quote := _QUOTED_REPLY.search(content):
        parents.append(quote[1])
        content = content[: quote.start()] + content[quote.end() :].split("</blockquote>", 1)[-1]
    return html_text(_with_at_signs(content, fields), _spell), parents


def _spell(element: Element) -> str | None:
    is_emoji = element.tag == "emoji" or element.get("itemtype", "").endswith("/Emoji")
    return element.get("alt", "") + "".join(element.itertext()) if is_emoji else None


def _with_at_signs(html: str, fields: Fields) -> str:
    """Teams makes a mention of each word of a name. Only the first gets an `@`."""
    mentioned = {as_text(mention.get("id")): mention.get("mentioned") for mention in objects_in(fields.get("mentions"))}

    def at_sign(tag: re.Match[str]) -> str:
        follows_mention = html.endswith(("</at>&nbsp;", "</at> "), 0, tag.start())
        person = mentioned.get(tag[1])
        return "" if follows_mention and person and person == mentioned.get(str(int(tag[1]) - 1)) else "@"

    return _MENTION.sub(at_sign, html)


def _content(attachment: Fields) -> Fields:
    """An attachment's content is JSON inside a string."""
    content = attachment.get("content")
    with suppress(ValueError, RecursionError):
        return as_object(json.loads(content) if isinstance(content, str) else content)
    return {}


def _quoted_id(attachment: Fields) -> str:
    return first_text(_content(attachment), "messageId") or first_text(attachment, "id")


def _card_text(attachment: Fields) -> str:
    if ".card." not in as_text(attachment.get("contentType")):
        return ""
    card = {key: value for key, value in _content(attachment).items() if key not in ("actions", "buttons")}
    with suppress(RecursionError):
        return as_lines(texts_under(card, _CARD_TEXT_KEYS))
    return ""


def _placeholder(fields: Fields) -> str:
    if fields.get("deletedDateTime"):
        return "[deleted]"
    if event := first_text(object_at(fields, "eventDetail"), "@odata.type"):
        return f"[{event.rpartition('.')[2].removesuffix('EventMessageDetail')}]"
    if "<img" in first_text(object_at(fields, "body"), "content"):
        return "[image]"
    return "[file]" if fields.get("attachments") else "[empty]"
