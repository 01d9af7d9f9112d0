"""The promises of the message table: unique ids, links that point back, and text that can be stored."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Final

from ..core.schema import DELETED, SYSTEM, Message, known_thread
from . import limits
from .context import ReadContext
from .errors import ChatError
from .readers.common.markers import is_deletion

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_POSITION = re.compile("0|[1-9][0-9]{0,17}")
_NAME_COLUMNS: Final = ("conversation", "speaker", "thread")
_TEXT_COLUMNS: Final = ("id", "speaker", "speaker_name", "text", "thread", "reply_source")


class Cleaner:
    """Cleans the conversations of one call, and keeps the names of different conversations apart."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._names: dict[str, int] = {}

    def clean(self, messages: Iterable[Message], location: str, *, is_whole: bool) -> Iterator[Message]:
        """Clean messages from `arrange`, in place. An empty id becomes the position. `location` is for errors."""
        for name, conversation in groupby(messages, itemgetter("conversation")):
            self._context.totals["conversations"] += 1
            unique = unused_name(_whole_characters(name), self._names)
            self._context.count("conversations renamed, as an earlier one has the name", unique != name)
            if is_whole:
                self._context.coverage.whole.add(unique)
            yield from _Conversation(unique, self._context).clean(conversation, location)


class PrivateConversations:
    """Makes a conversation private throughout if any of its messages says so, as one row of a table may."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def observe(self, message: Message) -> Message:
        """Take note of a message, before `arrange`."""
        if message["is_private"]:
            self._names.add(message["conversation"])
        return message

    def mark(self, message: Message) -> Message:
        """Set a message's `is_private`, after `arrange`."""
        message["is_private"] = message["conversation"] in self._names
        return message


def with_revisions(messages: Iterable[Message], context: ReadContext) -> Iterator[Message]:
    """Apply the edits and deletions that an export gives as notices of their own, or in a later copy of a message."""
    revisions = context.coverage.revisions
    for message in messages:
        if revisions and (key := (message["conversation"], message["id"])) in revisions and message["kind"] != SYSTEM:
            text = revisions[key]
            message["text"] = DELETED if text is None else text
            message["is_target"] &= text is not None
        yield message


def with_one_spelling(messages: Iterable[Message]) -> Iterator[Message]:
    """Give each name its first spelling throughout, as `é` can be stored as one character or as two."""
    spellings: dict[str, str] = {}
    for message in messages:
        for column in _NAME_COLUMNS:
            name = message[column]
            if name and not name.isascii():
                message[column] = spellings.setdefault(unicodedata.normalize("NFC", name), name)
        yield message


class _Positions:
    """Each id's position. Leading ids that are their own position, as a log's line numbers are, take no memory."""

    def __init__(self) -> None:
        self._numbered = 0
        self._others: dict[str, int] = {}

    def append(self, id: str) -> None:
        if self._others or id != str(self._numbered):
            self._others[id] = self._numbered + len(self._others)
        else:
            self._numbered += 1

    def __contains__(self, id: str) -> bool:
        if id in self._others:
            return True
        is_number = self._numbered > 0 and _POSITION.fullmatch(id) is not None
        return is_number and int(id) < self._numbered

    def __getitem__(self, id: str) -> int:
        return self._others[id] if id in self._others else int(id)


class _Conversation:
    """What cleaning one conversation has to remember of its earlier messages."""

    def __init__(self, name: str, context: ReadContext) -> None:
        self._name, self._context = name, context
        self._positions = _Positions()
        # By position, a hash of the speaker, text and time.
        self._contents = array("q")
        # For an id that the source repeats: what its latest message is now called, and how many there have been.
        self._renamed: dict[str, str] = {}
        self._repeats: dict[str, int] = {}
        # Parents that have been named but not seen.
        self._awaited: Counter[str] = Counter()

    def clean(self, messages: Iterable[Message], location: str) -> Iterator[Message]:
        context = self._context
        for message in messages:
            message["conversation"] = self._name
            _check_text(message, location)
            message["is_deleted"] = not message["is_target"] and is_deletion(message["text"])
            message["id_is_position"] |= not message["id"]
            id = source_id = message["id"] or str(len(self._contents))
            content = hash((message["speaker"], message["text"], message["time"]))
            if id in self._positions:
                if self._is_copy(id, content):
                    context.count("repeated messages skipped")
                    continue
                context.count("repeated ids renamed")
                id = self._unused_id(source_id)
            message["id"] = id
            if id in self._awaited:
                context.count("links to a later message dropped", self._awaited.pop(id))
            self._clean_links(message)

            if id != source_id:
                self._renamed[source_id] = id
            self._positions.append(id)
            self._contents.append(content)
            context.totals["messages"] += 1
            yield message
        context.count("links to a missing message dropped", self._awaited.total())

    def _is_copy(self, id: str, content: int) -> bool:
        first, latest = self._positions[id], self._positions[self._renamed.get(id, id)]
        return content in (self._contents[first], self._contents[latest])

    def _unused_id(self, source_id: str) -> str:
        id = source_id
        while id in self._positions:
            self._repeats[source_id] = self._repeats.get(source_id, 1) + 1
            id = f"{source_id}~{self._repeats[source_id]}"
        return id

    def _clean_links(self, message: Message) -> None:
        totals = self._context.totals
        if message["kind"] == SYSTEM:
            self._context.count("links from system lines dropped", len(message["reply_to"] or ()))
            message["reply_to"] = []
            totals["system"] += 1
            return
        if known_thread(message):
            totals["threaded"] += 1
        if message["reply_to"]:
            message["reply_to"] = self._earlier_parents(message["id"], message["reply_to"])
        if message["reply_to"] is None:
            message["reply_source"] = message["reply_confidence"] = None
        elif message["reply_to"]:
            totals["links"] += len(message["reply_to"])
        else:
            totals["starts"] += 1

    def _earlier_parents(self, id: str, named: list[str]) -> list[str] | None:
        """The parents that came before, oldest first. None, for unknown, if all of them are missing."""
        source_ids = [_whole_characters(parent.strip()) for parent in named]
        parents = {self._renamed.get(parent, parent) for parent in source_ids}
        if id in parents:
            self._context.count("links from a message to itself, read as no parent")
            parents.remove(id)
        earlier = [parent for parent in parents if parent in self._positions]
        if len(earlier) < len(parents):
            self._awaited.update(parents.difference(earlier))
        if parents and not earlier:
            return None
        return sorted(earlier, key=self._positions.__getitem__)


def unused_name(name: str, uses: dict[str, int]) -> str:
    """`name`, or `name~2` and so on if it is among `uses`, to which it is added."""
    unique = name
    while unique in uses:
        uses[name] += 1
        unique = f"{name}~{uses[name]}"
    uses[unique] = 1
    return unique


def _check_text(message: Message, location: str) -> None:
    if len(message["text"]) > limits.MESSAGE_CHARACTERS:
        raise ChatError(
            f"{location}: a message from {message['speaker'][:40]!r} that starts {message['text'][:40]!r} is over the "
            f"limit of {limits.MESSAGE_CHARACTERS:,} characters. Shorten or remove it."
        )
    for column in _TEXT_COLUMNS:
        value = message[column]
        if value and not value.isascii() and not value.isprintable():
            message[column] = _whole_characters(value)
    if aliases := message["speaker_aliases"]:
        message["speaker_aliases"] = list(map(_whole_characters, aliases))
    for person in message["named_people"] or ():
        person["speaker"], person["name"] = _whole_characters(person["speaker"]), _whole_characters(person["name"])


def _whole_characters(text: str) -> str:
    """JSON can hold half an emoji, which UTF-8 cannot."""
    return text if text.isascii() else _HALF_CHARACTER.sub("\ufffd", text)
