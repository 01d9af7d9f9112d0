"""A user's corrections to a chat's reply links, kept in a file of their own so that they outlast each new parse."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ..core.schema import GIVEN, PARSED_THREAD, SYSTEM, Message
from .context import ReadContext
from .documents import Document
from .errors import ChatError
from .readers.common.fields import as_text
from .records import Record

_EXAMPLE = '{"conversation": "general", "id": "7", "reply_to": ["5"]}'
_HOW_TO_SEE_IDS = "`mpdrg convert` shows the conversations and ids."


class Correction(NamedTuple):
    """The right parents of one message (None for unknown), and the file and line that say so."""

    parents: list[str] | None
    location: str


# By conversation, then by message id.
Corrections = dict[str, dict[str, Correction]]


def read_corrections(documents: Iterable[Document]) -> Corrections:
    """Read records of `conversation`, `id` and `reply_to`. Of two for one message, the later wins.

    Args:
        documents: The files or lists that hold the records.
    """
    corrections: Corrections = {}
    for document in documents:
        if document.first_lines():
            raise document.error("line 1", f"corrections are JSON Lines. Write each like {_EXAMPLE}.")
        for record in document.records():
            conversation, id = (as_text(record.fields.get(key)).strip() for key in ("conversation", "id"))
            if not conversation or not id or "reply_to" not in record.fields:
                problem = f"a correction needs `conversation`, `id` and `reply_to`. Write it like {_EXAMPLE}."
                raise document.error(record.place, problem)
            location = f"{document.location}, {record.place}"
            corrections.setdefault(conversation, {})[id] = Correction(_parents(record), location)
    return corrections


def apply_corrections(messages: Iterable[Message], corrections: Corrections, context: ReadContext) -> Iterator[Message]:
    """The messages with the corrected links as given ones. A correction that fits no message raises `ChatError`.

    Args:
        messages: A cleaned chat.
        corrections: From `read_corrections`.
        context: Counts the corrections for the summary.
    """
    unused = dict(corrections)
    for name, conversation in groupby(messages, itemgetter("conversation")):
        if name in unused:
            context.count("links set by corrections", len(unused[name]))
            yield from _correct_conversation(conversation, dict(unused.pop(name)))
        else:
            yield from conversation
    for name, by_id in unused.items():
        location = next(iter(by_id.values())).location
        raise ChatError(f"{location}: the chat has no conversation {name!r}. {_HOW_TO_SEE_IDS}")


def _parents(record: Record) -> list[str] | None:
    links = record.fields["reply_to"]
    if links is None:
        return None
    return [as_text(parent).strip() for parent in (links if isinstance(links, list | tuple) else [links])]


def _correct_conversation(messages: Iterable[Message], unused: dict[str, Correction]) -> Iterator[Message]:
    positions: dict[str, int] = {}
    threads: dict[str, str | None] = {}
    started: set[str | None] = set()
    moved: set[str] = set()
    for message in messages:
        id, thread = message["id"], message["thread"]
        correction = unused.pop(id, None)
        if correction:
            _correct(message, correction, positions)
        # A corrected message joins its parent's thread, and takes its replies along.
        parents = message["reply_to"]
        if parents and (correction or parents[-1] in moved):
            message["thread"] = threads[parents[-1]]
        elif parents == [] and correction and thread and thread in started:
            message["thread"] = f"{PARSED_THREAD}{id}" if thread.startswith(PARSED_THREAD) else None
        if message["thread"] != thread:
            moved.add(id)
        started.add(thread)
        positions[id], threads[id] = len(positions), message["thread"]
        yield message
    for id, correction in unused.items():
        raise ChatError(f"{correction.location}: that conversation has no message {id!r}. {_HOW_TO_SEE_IDS}")


def _correct(message: Message, correction: Correction, earlier: dict[str, int]) -> None:
    parents, location = correction
    if message["kind"] == SYSTEM:
        if parents:
            raise ChatError(f"{location}: {message['id']!r} is a system line, which replies to nothing. Remove this.")
        return
    for parent in parents or ():
        if parent not in earlier:
            raise ChatError(
                f"{location}: the parent {parent!r} is not an earlier message of that conversation. Name one that is, "
                f"or write [] to start a thread. {_HOW_TO_SEE_IDS}"
            )
    message["reply_to"] = None if parents is None else sorted(set(parents), key=earlier.__getitem__)
    message["reply_source"] = None if parents is None else GIVEN
    message["reply_confidence"] = None
