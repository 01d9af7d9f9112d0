"""Telegram Desktop's `messages.html`, as the records of its JSON export."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from .html import by_class, classes_of, element_text, page_blocks
from .records import Fields, Record

MARK = "page_wrap"

_ID = re.compile(r"message(-?\d{1,18})")
_PARENT = re.compile(r"#go_to_message(-?\d+)")
_DATE = re.compile(r"(\d\d)\.(\d\d)\.(\d{4}) ([\d:]{8})(?: UTC([+-]\d\d:\d\d)?)?")
_VIA_BOT = re.compile(r"\svia @\w+$")
# Dates are numbered from -1 down. Messages from before a group became a supergroup have ids near -1,000,000,000.
_MOST_DATE_HEADINGS = 10**6
# The exporter writes events in English. Only the verb is kept, as in JSON, since the rest is people's names.
_EVENT = re.compile(r" (created topic|created|invited|removed|joined|pinned|changed|converted)\b")
_ACTIONS = {"created topic": "topic_created"}
_MEDIA = {
    "sticker_wrap": "sticker",
    "animated_wrap": "animation",
    "photo_wrap": "photo",
    "media_photo": "photo",
    "video_file_wrap": "video_file",
    "media_video": "video_file",
    "media_voice_message": "voice_message",
    "media_contact": "contact",
    "media_location": "location",
    "media_venue": "location",
    "media_call": "phone_call",
    "media_wrap": "file",
}


def read_records(chunks: Iterable[str], location: str) -> Iterator[Record]:
    """A page has no user ids, so people are known by name. A `joined` message is by the sender above it."""
    chat: Fields | None = None
    sender = ""
    for block in page_blocks(chunks, {"page_header", "message"}, location):
        parts = by_class(block)
        if parts["page_header"]:
            chat = {"name": _text(parts["text"])}
        id = _ID.fullmatch(block.get("id", ""))
        if chat is None or not id:
            continue
        if "default" in classes_of(block):
            sender = sender if "joined" in classes_of(block) else _VIA_BOT.sub("", _text(parts["from_name"])).strip()
            yield Record(
                {"id": id[1], "type": "message", "from_id": sender, "from": sender, **_content(parts)},
                chat,
                f"message {id[1]}",
            )
        elif "service" in classes_of(block) and not -_MOST_DATE_HEADINGS < int(id[1]) < 0:
            verb = event[1] if (event := _EVENT.search(_text(parts["body"]))) else "event"
            fields = {"id": id[1], "type": "service", "actor": "", "action": _ACTIONS.get(verb, verb)}
            yield Record(fields, chat, f"message {id[1]}")


def _content(parts: dict[str, list[Element]]) -> dict[str, object]:
    date = parts["date"][0].get("title", "") if parts["date"] else ""
    if numbers := _DATE.fullmatch(date):
        date = "{2}-{1}-{0}T{3}{4}".format(*numbers.groups(""))
    # A button's label has the class `text` too, but not alone.
    texts = [text for text in parts["text"] if classes_of(text) == ["text"]][:1]
    fields: dict[str, object] = {"date": date, "text": _text(texts)}
    if texts and (mentions := list(filter(None, map(_mention, texts[0].iter("a"))))):
        fields["text_entities"] = mentions
    if parts["reply_to"]:
        links = " ".join(link.get("href", "") for link in parts["reply_to"][0].iter("a"))
        fields["reply_to_message_id"] = parent[1] if (parent := _PARENT.search(links)) else None
    if parts["forwarded"]:
        fields["forwarded_from"] = ""
    if parts["media_poll"]:
        answers = [{"text": (answer.text or "").strip().removeprefix("- ")} for answer in parts["answer"]]
        fields["poll"] = {"question": _text(parts["question"]), "answers": answers}
    elif parts["media_wrap"]:
        fields["media_type"] = next(label for name, label in _MEDIA.items() if parts[name])
    return fields


def _mention(link: Element) -> Fields | None:
    name = "".join(link.itertext())
    is_mention = "ShowMentionName" in link.get("onclick", "") or re.fullmatch(r"@\w+", name)
    return {"type": "mention", "text": name} if is_mention else None


def _text(elements: list[Element]) -> str:
    """The text of the first."""
    return element_text(elements[0], _spell) if elements else ""


def _spell(element: Element) -> str | None:
    # As in JSON, a link is its label.
    return "".join(element.itertext()) if element.tag == "a" else None
