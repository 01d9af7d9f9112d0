"""One file or in-memory table, as readers see it: lines of text, or records."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain, islice
from typing import Any

from . import limits
from .columns import header_readings, is_header
from .decoding import line_end_of, open_bytes, read_chunks, read_lines
from .errors import ChatError
from .json_records import read_json_records
from .reading import Reading
from .records import NO_HEADER, Record, unnest
from .sources import ChatFile, check_compression

_JSON_START = re.compile(r'[\s\ufeff]*(\{\s*["}]|\[\s*([\[{\]]|$))')
_HEADER_WITHIN_ROWS = 30


class Document:
    """Something to read messages from. `name` is the conversation's name where it gives none."""

    file: ChatFile | None = None

    def __init__(self, name: str, location: str, reading: Reading, rows: Callable[[], Iterable[Any]] = tuple) -> None:
        self.name, self.location, self.reading, self._rows = name, location, reading, rows

    def records(self) -> Iterator[Record]:
        """The rows or JSON objects, from the start."""
        for number, row in enumerate(self._rows(), 1):
            yield from unnest(row, {} if isinstance(row, list) else NO_HEADER, f"row {number}")

    def lines(self) -> Iterator[str]:
        """The lines of text, from the start."""
        raise ChatError(f"{self.location}: this is a table, not a text log. Leave out the format.")

    def first_lines(self) -> list[str]:
        """The first lines that are not blank, if this can be a text log."""
        return []

    def error(self, place: str, problem: str) -> ChatError:
        """An error that says where the problem is."""
        return ChatError(f"{self.location}, {place}: {problem}")


class FileDocument(Document):
    """A file of text, JSON, CSV or Parquet, told apart by content."""

    file: ChatFile

    def __init__(self, file: ChatFile, reading: Reading) -> None:
        super().__init__(file.name, file.location, reading, self._parquet_rows)
        self.file = file

    @cached_property
    def container(self) -> str:
        """One of `parquet`, `json`, `text`, `binary` and `empty`."""
        with open_bytes(self.file) as stream:
            if stream.read(4) == b"PAR1":
                return "parquet"
            check_compression(stream)
        try:
            head = self._head()
        except ChatError as error:
            if self.file.named_by_user or not isinstance(error.__cause__, UnicodeError):
                raise
            return "binary"
        if len(re.findall("[\0\4-\7]", head)) > 2 + len(head) // 200:
            return "binary"
        return "json" if _JSON_START.match(head) else "text" if head.strip() else "empty"

    def records(self) -> Iterator[Record]:
        if self.container == "parquet":
            return super().records()
        if self.container == "json":
            return read_json_records(read_chunks(self.file, self.reading), self.location)
        return self._csv_records() if self.container == "text" else iter(())

    def lines(self) -> Iterator[str]:
        return read_lines(self.file, self.reading)

    def first_lines(self) -> list[str]:
        lines = re.split("[\r\n]+", self._head()) if self.container == "text" else []
        return [line for line in lines if line.strip()][:200]

    def _head(self) -> str:
        # A Reading of its own, so that a file that turns out not to be a chat leaves no warning.
        with closing(read_chunks(self.file, Reading(encoding=self.reading.encoding))) as chunks:
            return next(chunks, "")

    def _parquet_rows(self) -> Iterator[dict[str, Any]]:
        import pyarrow.parquet

        with open_bytes(self.file) as stream:
            try:
                for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(batch_size=2000):
                    yield from batch.to_pylist()
            except (pyarrow.ArrowException, ValueError, OverflowError) as error:
                raise ChatError(f"{self.location}: not valid Parquet ({error}). Write the file again.") from error

    def _csv_records(self) -> Iterator[Record]:
        found = self._csv_header()
        if found is None:
            return
        delimiter, header_line, names = found
        csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.MESSAGE_CHARACTERS))
        lines = (line + "\n" for line in islice(self.lines(), header_line, None))
        quote = None if delimiter == "\t" and not self._has_sound_quotes(header_line) else '"'
        padded = bool(names[-1].startswith(" "))
        rows = csv.reader(lines, delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=padded)
        place = f"line {header_line + 1}"
        try:
            for cells in rows:
                if any(map(str.strip, cells[len(names) :])):
                    problem = f"{len(cells)} values under {len(names)} columns. Quote text that holds {delimiter!r}."
                    raise self.error(place, problem)
                if cells != names and any(map(str.strip, cells)):
                    yield Record(dict(zip(names, chain(cells, [None] * len(names)), strict=False)), NO_HEADER, place)
                place = f"line {header_line + rows.line_num + 1}"
        except csv.Error as error:
            raise self.error(place, f"not valid CSV ({error}). Check the quotes in this row.") from None

    def _csv_header(self) -> tuple[str, int, list[str]] | None:
        """The delimiter, the line and the names of the first row that names the columns we need."""
        head = self._head()
        for number, line in enumerate(head.split(line_end_of(head))[:_HEADER_WITHIN_ROWS], 1):
            for delimiter, names in header_readings(line):
                if is_header(names, self.reading.columns):
                    return delimiter, number, names
        return None

    def _has_sound_quotes(self, header_line: int) -> bool:
        """Spreadsheets quote TSV as they do CSV. Other programs write quotes as plain text."""
        lines = (line + "\n" for line in islice(self.lines(), header_line, None))
        try:
            for _ in csv.reader(lines, delimiter="\t", strict=True):
                pass
        except csv.Error:
            return False
        return True
