"""The promises of the message table: unique ids, links that point back, and text that can be stored."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from ..core.schema import SYSTEM, Message
from . import limits
from .context import ReadContext
from .errors import ChatError

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_TEXT_COLUMNS = ("conversation", "id", "speaker", "speaker_name", "text", "thread", "reply_source")


class Cleaner:
    """Cleans the conversations of one call, and keeps the names of different conversations apart."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._names: dict[str, int] = {}

    def clean(self, messages: Iterable[Message], location: str) -> Iterator[Message]:
        """Clean messages whose conversations are adjacent and in order. An empty id becomes the position."""
        for name, conversation in groupby(messages, itemgetter("conversation")):
            self._context.totals["conversations"] += 1
            unique = _unused(_whole_characters(name), self._names)
            self._context.count("conversations renamed, as an earlier one has the name", unique != name)
            yield from self._clean_conversation(conversation, unique, location)

    def _clean_conversation(self, messages: Iterable[Message], name: str, location: str) -> Iterator[Message]:
        context, totals = self._context, self._context.totals
        positions: dict[str, int] = {}
        contents = array("q")
        renamed: dict[str, str] = {}
        repeats: dict[str, int] = {}
        awaited: Counter[str] = Counter()
        for message in messages:
            message["conversation"] = name
            _check_text(message, location)
            id = source_id = message["id"] or str(len(contents))
            content = hash((message["speaker"], message["text"], message["time"]))
            if id in positions:
                if content in (contents[positions[id]], contents[positions[renamed.get(id, id)]]):
                    context.count("repeated messages skipped")
                    continue
                context.count("repeated ids renamed")
                while id in positions:
                    repeats[source_id] = repeats.get(source_id, 1) + 1
                    id = f"{source_id}~{repeats[source_id]}"
            message["id"] = id
            if id in awaited:
                context.count("links to a later message dropped", awaited.pop(id))
            if message["kind"] == SYSTEM:
                context.count("links from system lines dropped", len(message["reply_to"] or ()))
                message["reply_to"] = []
                totals["system"] += 1
            elif message["reply_to"]:
                parents = {
                    renamed.get(parent, parent)
                    for parent in (_whole_characters(p.strip()) for p in message["reply_to"])
                }
                if id in parents:
                    context.count("links from a message to itself, read as no parent")
                    parents.remove(id)
                earlier = sorted((parent for parent in parents if parent in positions), key=positions.__getitem__)
                if len(earlier) < len(parents):
                    awaited.update(parents.difference(earlier))
                message["reply_to"] = earlier if earlier or not parents else None
                totals["links"] += len(earlier)
            if message["reply_to"] is None:
                message["reply_source"] = message["reply_confidence"] = None
            elif not message["reply_to"] and message["kind"] != SYSTEM:
                totals["starts"] += 1
            if id != source_id:
                renamed[source_id] = id
            positions[id] = len(contents)
            contents.append(content)
            totals["messages"] += 1
            yield message
        context.count("links to a missing message dropped", awaited.total())


def _unused(name: str, uses: dict[str, int]) -> str:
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
        value = message[column]  # type: ignore[literal-required]
        if value and not value.isascii():
            message[column] = _whole_characters(value)  # type: ignore[literal-required]


def _whole_characters(text: str) -> str:
    """JSON can hold half an emoji, which UTF-8 cannot."""
    return text if text.isascii() else _HALF_CHARACTER.sub("\ufffd", text)
