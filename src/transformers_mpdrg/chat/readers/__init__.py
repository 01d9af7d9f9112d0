"""One module a format, and how to tell which one a document is in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from ..documents import Document, FileDocument
from ..errors import ChatError
from ..ordering import Order
from ..records import Record
from ..schema import Message
from ..sources import ChatFile
from . import irc, molweni, tables


@dataclass(frozen=True)
class Reader:
    """A format: how to read it, and how to know it by a record or by a line of text."""

    name: str
    read: Callable[[Document], Iterator[Message]]
    order: Order
    knows_record: Callable[[Record], bool] = lambda record: False
    knows_line: Callable[[str], bool] = lambda line: False
    spans_files: bool = False

    def read_all(self, documents: Sequence[Document]) -> Iterator[Message]:
        """The messages of several documents."""
        return chain.from_iterable(map(self.read, documents))


READERS = {
    reader.name: reader
    for reader in (
        Reader("molweni", molweni.read, Order.FINAL, molweni.knows_record),
        Reader("irc", irc.read, Order.FINAL, knows_line=irc.knows_line),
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
        if not document.reading.columns:
            for reader in READERS.values():
                if reader.knows_record(record):
                    return reader
        if tables.knows_record(record, document.reading.columns):
            return READERS["table"]
    return log_reader if sum(matches[log_reader]) > len(lines) / 10 else None


def is_companion(file: ChatFile) -> bool:
    """Whether a file only serves the chat beside it, as a user list or an annotation file does."""
    return irc.is_companion(file)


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
