"""Facebook Messenger and Instagram, from Meta's "Download your information" in JSON. It records no replies."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ..documents import Document
from ..ordering import Order
from ..records import Fields, Record
from .common.fields import as_list, as_object, as_text, first_text, placeholder
from .common.times import TimeReader

ORDER = Order.BY_TIME

_PART = re.compile(r"message_\d+")
_PLACEHOLDERS = {
    "is_unsent": "deleted",
    "isUnsent": "deleted",
    "photos": "photo",
    "videos": "video",
    "audio_files": "audio",
    "gifs": "gif",
    "sticker": "sticker",
    "files": "file",
    "media": "file",
    "share": "link",
}
_EVENT_TYPES = ("Call", "Subscribe", "Unsubscribe")
# In any language, Instagram writes a reaction as a sentence around an emoji, and leaves a space at its end.
_REACTION = re.compile(r"(?:\w+ ){1,6}[^\w\s!-~]{1,12}(?: \w+){1,5} ")
_SHORT_SENTENCE = re.compile(r"[^.\n]{1,60}\.")
_NOTICE = re.compile(
    r"Liked a message|You are now connected on Messenger\.?"
    r"|(?:\S+ ){0,4}[Rr]eacted \S{1,12} to your message|The (?:video|audio) (?:call|chat) ended\."
    r"|You (?:sent an? [a-z ]{1,20}|(?:named|created|left) the group.*|changed the (?:group|chat|theme).*"
    r"|added .+ to the group|removed .+ from the group|set (?:the|your) nickname .+|unsent a message)\."
)


def knows_record(record: Record) -> bool:
    """Whether this is a message in Meta's layout, or in that of its download of encrypted chats."""
    keys = record.fields.keys()
    is_encrypted_chat = {"senderName", "timestamp"} <= keys and "participants" in record.header
    has_own_links = not keys.isdisjoint(("id", "reply_to", "parent_id"))
    return is_encrypted_chat or ({"sender_name", "timestamp_ms"} <= keys and not has_own_links)


def part_of(document: Document) -> str:
    """The files `message_1.json`, `message_2.json` and so on of one folder make one chat."""
    return document.folder if document.file and _PART.fullmatch(document.file.stem) else document.location


def attachments(document: Document) -> list[str]:
    """The folders of files that were sent."""
    return ["files", "photos", "videos", "audio", "gifs", "media"]


def is_whole(document: Document) -> bool:
    """A download is cut only by date."""
    return True


def read(document: Document) -> Iterator[Message]:
    """The messages, newest first as Meta writes them."""
    conversation = _read_header(document)
    times = TimeReader(document.location, document.context)
    for fields, _, place in document.records():
        if fields.keys().isdisjoint(("sender_name", "senderName", "timestamp_ms")):
            raise document.error(place, "this is not a Messenger message. Remove it, or check --format.")
        speaker = _repaired(first_text(fields, "sender_name")) or first_text(fields, "senderName")
        text = _repaired(first_text(fields, "content")) or first_text(fields, "text")
        if fields.get("is_unsent") or fields.get("isUnsent"):
            text = ""
        is_event = fields.get("type") in _EVENT_TYPES or "call_duration" in fields or bool(fields.get("users"))
        yield new_message(
            conversation,
            "",
            speaker,
            text or first_text(as_object(fields.get("share")), "link") or placeholder(fields, _PLACEHOLDERS),
            time=times.read(fields.get("timestamp_ms", fields.get("timestamp")), place),
            kind=SYSTEM if is_event else MESSAGE,
            is_target=bool(text) and not is_event and not _is_by_app(text, speaker, fields),
            is_private=True,
        )


def _read_header(document: Document) -> str:
    """Notes the members, and gives the title."""
    # The title follows the messages, so in a large file it is known only once they have all been read.
    last = deque(document.records(), maxlen=1)
    header = last[0].header if last else {}
    for member in as_list(header.get("participants")):
        name = as_text(member) or _repaired(first_text(as_object(member), "name"))
        document.context.people.add(name, name)
    folder = document.file.path.parent.name if document.file and _PART.fullmatch(document.file.stem) else ""
    return _repaired(first_text(header, "title")) or first_text(header, "threadName") or folder or document.name


def _repaired(text: str) -> str:
    """Meta escapes each byte of UTF-8 as if it were a character, so that `é` arrives as `Ã©`."""
    with suppress(UnicodeError):
        return unicodedata.normalize("NFC", text).encode("latin-1").decode("utf-8")
    return text


def _is_by_app(text: str, speaker: str, fields: Fields) -> bool:
    """In any language, a notice is a sentence about its own sender, as in `Ana sent an attachment.`"""
    first_name = speaker.partition(" ")[0]
    is_about_sender = bool(first_name) and text.startswith(f"{first_name} ") and text.rstrip().endswith(".")
    # A shared post comes with a sentence from the app. A link that the sender typed is in the text.
    share = as_object(fields.get("share"))
    is_post = "original_content_owner" in share or _SHORT_SENTENCE.fullmatch(text) is not None
    is_shared_post = is_post and as_text(share.get("link")) not in text
    return is_about_sender or is_shared_post or bool(_NOTICE.fullmatch(text.strip()) or _REACTION.fullmatch(text))
