"""One file or in-memory table, as readers see it: lines of text, or records."""

import io
import json
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property

from . import limits
from .context import ReadContext
from .errors import ChatError
from .records import NO_HEADER, Record, read_json_records, unnest
from .sheets import CsvHeader, find_csv_header, read_csv_records, read_workbook_records
from .sources import ChatFile, check_compression

_CHUNK_CHARACTERS = 1 << 16
_FIRST_LINES = 200
_BINARY_SHARE = 0.005
_PARQUET_BATCH_ROWS = 2000
_JSON_START = re.compile(r'[\s\ufeff]*(\{\s*["}]|\[\s*([\[{\]]|$))')
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# IRC formatting uses the other control characters.
_BINARY_CHARACTER = re.compile("[\0\4-\7]")


class Document:
    """Something to read messages from. Each call of `lines` or `records` starts from the top.

    Args:
        name: The conversation's name, where the document gives none.
        location: What error messages call the document.
        context: The caller's options, and the summary's tallies.
        rows: Gives the rows of an in-memory table.
    """

    file: ChatFile | None = None

    def __init__(
        self, name: str, location: str, context: ReadContext, rows: Callable[[], Iterable[object]] = tuple
    ) -> None:
        self.name, self.location, self.context, self._rows = name, location, context, rows

    @property
    def folder(self) -> str:
        """The location of the folder, on disk or in a zip, that holds the document."""
        return os.path.dirname(self.location)

    @property
    def is_sheet(self) -> bool:
        """Whether this is CSV or a workbook, in which every value is text."""
        return False

    def records(self) -> Iterator[Record]:
        """The rows or JSON objects."""
        for number, row in enumerate(self._rows(), 1):
            yield from unnest(row, {} if isinstance(row, list) else NO_HEADER, f"row {number}")

    def lines(self) -> Iterator[str]:
        """The lines of text, without their ends."""
        raise ChatError(f"{self.location}: this is a table, not a text log. Leave out the format.")

    def first_lines(self) -> list[str]:
        """The first lines that are not blank, if this can be a text log."""
        return []

    def neighbour(self, path: str) -> "FileDocument | None":
        """Another file of the same export, by its path from this one's folder."""
        file = self.file.neighbour(path) if self.file else None
        return FileDocument(file, self.context) if file else None

    def error(self, place: str, problem: str) -> ChatError:
        """An error that says where the problem is.

        Args:
            place: Such as `line 7`, or a record's `place`.
            problem: What is wrong, and then the remedy.
        """
        return ChatError(f"{self.location}, {place}: {problem}")


class FileDocument(Document):
    """A file of text, JSON, CSV, Excel or Parquet, told apart by content.

    Args:
        file: The file.
        context: The caller's options, and the summary's tallies.
    """

    file: ChatFile

    def __init__(self, file: ChatFile, context: ReadContext) -> None:
        super().__init__(file.name, file.location, context, self._parquet_rows)
        self.file = file

    @cached_property
    def container(self) -> str:
        """One of `parquet`, `workbook`, `json`, `text`, `binary` and `empty`."""
        with self.file.open() as stream:
            if stream.read(4) == b"PAR1":
                return "parquet"
            check_compression(stream)
        if self.file.is_workbook():
            return "workbook"
        try:
            head = self.head()
        except ChatError as error:
            if self.file.named_by_user or not isinstance(error.__cause__, UnicodeError):
                raise
            return "binary"
        # A log may hold a few by accident.
        if len(_BINARY_CHARACTER.findall(head)) > 2 + len(head) * _BINARY_SHARE:
            return "binary"
        if _JSON_START.match(head):
            return "json"
        return "text" if head.strip() else "empty"

    @property
    def is_sheet(self) -> bool:
        return self.container in ("text", "workbook")

    @cached_property
    def csv_header(self) -> CsvHeader | None:
        """The header row, if this is text and has one that we can use."""
        head = self.head() if self.container == "text" else ""
        return find_csv_header(head.split(_line_end_of(head)), self.context.columns)

    def records(self) -> Iterator[Record]:
        if self.container == "json":
            return read_json_records(self.chunks(), self.location)
        if self.container == "parquet":
            return super().records()
        if self.container == "workbook":
            return self._workbook_records()
        if self.csv_header:
            return read_csv_records(self.lines, self.csv_header, self.location, self.context)
        return iter(())

    def lines(self) -> Iterator[str]:
        # Unlike `str.splitlines`, IRC formatting codes and U+2028 end no line.
        rest, line_end = "", ""
        for chunk in self.chunks():
            line_end = line_end or _line_end_of(chunk)
            *lines, rest = (rest + chunk).split(line_end)
            for line in lines:
                yield line.rstrip("\r").lstrip("\ufeff")
            if len(rest) > limits.LINE_CHARACTERS:
                raise ChatError(
                    f"{self.location}: a line is far over the limit of {limits.MESSAGE_CHARACTERS:,} characters a "
                    "message. Check that this is a chat, or remove the line."
                )
        if rest:
            yield rest.rstrip("\r").lstrip("\ufeff")

    def first_lines(self) -> list[str]:
        lines = re.split("[\r\n]+", self.head()) if self.container == "text" else []
        return [line for line in lines if line.strip()][:_FIRST_LINES]

    def chunks(self) -> Generator[str, None, None]:
        """The text in pieces, with its line ends as stored."""
        with self.file.open() as stream:
            encoding = self.context.encoding or json.detect_encoding(stream.read(4))
            stream.seek(0)
            text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
            while chunk := text.read(_CHUNK_CHARACTERS):
                # An IRC log mixes its writers' encodings, even within a line, so no one codec can read it.
                if not chunk.isascii() and _STRAY_BYTE.search(chunk):
                    chunk = _STRAY_BYTE.sub(_as_windows_1252, chunk)
                    problem = "bytes that are not UTF-8 were read as Windows-1252; see --encoding."
                    self.context.warn(f"{self.location}: {problem}")
                yield chunk

    def head(self) -> str:
        """The first piece of the text."""
        # A context of its own, so that a file that turns out not to be a chat leaves no warning.
        with closing(FileDocument(self.file, ReadContext(encoding=self.context.encoding)).chunks()) as chunks:
            return next(chunks, "")

    def _workbook_records(self) -> Iterator[Record]:
        with self.file.open() as stream:
            yield from read_workbook_records(stream, self.name, self.location, self.context)

    def _parquet_rows(self) -> Iterator[object]:
        import pyarrow.parquet

        with self.file.open() as stream:
            try:
                for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(batch_size=_PARQUET_BATCH_ROWS):
                    yield from batch.to_pylist()
            except (pyarrow.ArrowException, ValueError, OverflowError) as error:
                raise ChatError(f"{self.location}: not valid Parquet ({error}). Write the file again.") from error


def _line_end_of(text: str) -> str:
    """A carriage return alone ends lines only in a file where that is the rule, as on an old Mac."""
    return "\r" if len(re.findall("\r(?![\r\n])", text)) > text.count("\n") else "\n"


def _as_windows_1252(stray: re.Match[str]) -> str:
    return stray[0].encode("utf-8", "surrogateescape").decode("cp1252", "replace")
