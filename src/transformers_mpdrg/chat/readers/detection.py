"""Telling from its content which format a document is in, and whether it is a chat at all."""

import re
from collections.abc import Iterator
from itertools import islice

from ..documents import Document, FileDocument
from ..errors import ChatError
from . import READERS, Reader, convokit, irc, slack, tables


def assign_readers(documents: list[Document], chosen: Reader | None) -> Iterator[tuple[Document, Reader]]:
    """Each chat with its reader. A stranger in a folder or zip is skipped with a warning; a named one is refused."""
    found = {
        document: chosen if chosen and _is_named(document) else _detect(document)
        for document in filter(_may_be_chat, documents)
    }
    # A format chosen for a folder goes for every file, unless the content picks out the chats among them.
    fallback = None if chosen in found.values() else chosen
    for document, reader in found.items():
        if reader := (chosen or reader) if reader else fallback:
            yield document, reader
        elif not isinstance(document, FileDocument):
            yield document, READERS["table"]
        elif document.container == "json" and next(document.records(), None) is None:
            continue
        elif _is_named(document):
            raise _unknown_format(document)
        else:
            document.context.warn(f"{document.location}: skipped, as it is in no known chat format.")


def _is_named(document: Document) -> bool:
    return document.file is None or document.file.named_by_user


def _may_be_chat(document: Document) -> bool:
    if not isinstance(document, FileDocument):
        return True
    if any(module.is_companion(document.file) for module in (irc, slack, convokit)):
        return False
    if document.container == "binary":
        if _is_named(document):
            raise ChatError(f"{document.location}: this is not text, JSON or Parquet. Export the chat in one of those.")
        document.context.count("files skipped, as they are not text")
    return document.container not in ("binary", "empty")


def _detect(document: Document) -> Reader | None:
    """The reader for a document, judged by its first lines or records."""
    lines = document.first_lines()
    matches = {reader: [reader.knows_line(line) for line in lines] for reader in READERS.values()}
    log_reader = max(matches, key=lambda reader: sum(matches[reader]))
    if lines and matches[log_reader][0]:
        return log_reader
    for record in islice(document.records(), 20):
        is_table = tables.knows_record(record, document.context.columns)
        known = next((reader for reader in READERS.values() if reader.knows_record(record)), None)
        if known and not (is_table and document.context.columns):
            return known
        if is_table:
            return READERS["table"]
    return log_reader if sum(matches[log_reader]) > len(lines) / 10 else None


def _unknown_format(document: FileDocument) -> ChatError:
    """The error for a file that no reader knows."""
    if record := next(document.records(), None):
        return tables.missing_columns(document, record)
    if tables.has_header(document):
        return ChatError(f"{document.location}: no messages found; the table has a header but no rows.")
    if any(re.match(r'\s*(\[\s*)?(\{\s*"|[\[{]\s*$)', line) for line in document.first_lines()[1:4]):
        return ChatError(f"{document.location}, line 1: there is other text above the JSON. Remove it.")
    if error := tables.missing_header(document):
        return error
    start = next(iter(document.first_lines()), "")[:80]
    if start.lstrip().lower().startswith(("<!doctype html", "<html")):
        return ChatError(f"{document.location}: this is a web page. Export the chat again, and choose JSON.")
    return ChatError(
        f"{document.location}: not a known chat format; it starts {start!r}. If it is a table, name its columns with "
        f"--column speaker=NAME --column text=NAME. Otherwise pass --format with one of {', '.join(READERS)}."
    )
