"""One module a format, and how to tell which one a document is in."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from ..documents import Document, FileDocument
from ..errors import ChatError
from ..ordering import Order
from ..records import Record
from ..schema import Message
from ..sources import ChatFile
from . import convokit, discord, hu, irc, matrix, molweni, slack, tables, telegram, udc, whatsapp


@dataclass(frozen=True)
class Reader:
    """A format: how to read it, and how to know it by a record or by a line of text."""

    name: str
    read: Callable[[Document], Iterator[Message]]
    order: Order
    knows_record: Callable[[Record], bool] = lambda record: False
    knows_line: Callable[[str], bool] = lambda line: False
    # Documents that give the same value hold parts of one conversation.
    part_of: Callable[[Document], Hashable] = lambda document: document

    def read_all(self, documents: Sequence[Document]) -> Iterator[Message]:
        """The messages of several documents."""
        return chain.from_iterable(map(self.read, documents))


READERS = {
    reader.name: reader
    for reader in (
        Reader("slack", slack.read, Order.BY_TIME, slack.knows_record, part_of=slack.channel_of),
        Reader("discord", discord.read, Order.BY_TIME, discord.knows_record, part_of=discord.channel_of),
        Reader("telegram", telegram.read, Order.EITHER_WAY, telegram.knows_record),
        Reader("matrix", matrix.read, Order.EITHER_WAY, matrix.knows_record),
        Reader("whatsapp", whatsapp.read, Order.FINAL, knows_line=whatsapp.knows_line),
        Reader("irc", irc.read, Order.FINAL, knows_line=irc.knows_line),
        Reader("hu", hu.read, Order.FINAL, hu.knows_record),
        Reader("udc", udc.read, Order.FINAL, udc.knows_record),
        Reader("molweni", molweni.read, Order.FINAL, molweni.knows_record),
        Reader("convokit", convokit.read, Order.TREE, convokit.knows_record),
        Reader("jsonl", tables.read, Order.AS_WRITTEN, tables.is_our_own),
        Reader("table", tables.read, Order.EITHER_WAY),
    )
}


def detect(document: Document) -> Reader | None:
    """The reader for a document, judged by its first lines or records."""
    lines = document.first_lines()
    matches = {reader: [reader.knows_line(line) for line in lines] for reader in READERS.values()}
    log_reader = max(matches, key=lambda reader: sum(matches[reader]))
    if lines and matches[log_reader][0]:
        return log_reader
    for record in islice(document.records(), 20):
        is_table = tables.knows_record(record, document.reading.columns)
        known = next((reader for reader in READERS.values() if reader.knows_record(record)), None)
        if known and not (is_table and document.reading.columns):
            return known
        if is_table:
            return READERS["table"]
    return log_reader if sum(matches[log_reader]) > len(lines) / 10 else None


def is_companion(file: ChatFile) -> bool:
    """Whether a file only serves the chat beside it, as a user list or an annotation file does."""
    return irc.is_companion(file) or slack.is_companion(file) or convokit.is_companion(file)


def unknown_format(document: FileDocument) -> ChatError:
    """The error for a file that no reader knows."""
    if document.container == "binary":
        return ChatError(f"{document.location}: this is not text, JSON or Parquet. Export the chat in one of those.")
    if record := next(document.records(), None):
        return tables.missing_columns(document, record)
    start = next(iter(document.first_lines()), "")[:80]
    return ChatError(
        f"{document.location}: not a known chat format; it starts {start!r}. If it is a table, name its columns with "
        f"--column speaker=NAME --column text=NAME. Otherwise pass --format with one of {', '.join(READERS)}."
    )
