"""Records from rows under a header: CSV in its dialects, and Excel workbooks. Every value is text."""

import csv
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from typing import IO, NamedTuple

from . import limits
from .columns import header_splits, is_header
from .context import ReadContext
from .errors import ChatError
from .records import NO_HEADER, Fields, Record

_HEADER_WITHIN_ROWS = 30


class CsvHeader(NamedTuple):
    """A table's header row: its line's index from 0, its delimiter and its names."""

    line: int
    delimiter: str
    names: list[str]


def find_csv_header(lines: Iterable[str], chosen: Mapping[str, str]) -> CsvHeader | None:
    """The first row that names the columns we need. A title may stand above it."""
    for index, line in enumerate(islice(lines, _HEADER_WITHIN_ROWS)):
        for delimiter, names in header_splits(line):
            if is_header(names, chosen):
                return CsvHeader(index, delimiter, names)
    return None


def read_csv_records(
    lines: Callable[[], Iterator[str]], header: CsvHeader, location: str, context: ReadContext
) -> Iterator[Record]:
    """The rows below a header."""
    first_line, delimiter, names = header.line + 1, header.delimiter, header.names

    def body() -> Iterator[str]:
        return (line + "\n" for line in islice(lines(), first_line, None))

    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    quote = '"' if delimiter != "\t" or _is_quoted_tsv(body(), len(names)) else None
    is_padded = any(name.startswith(" ") for name in names[1:])
    rows = csv.reader(body(), delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=is_padded)
    line, has_warned = first_line + 1, False
    try:
        for cells in rows:
            if any(map(str.strip, cells[len(names) :])):
                problem = f"{len(cells)} values under {len(names)} columns. Quote text that holds {delimiter!r}."
                raise ChatError(f"{location}, line {line}: {problem}")
            last_line = first_line + rows.line_num
            if last_line > line and not has_warned and _swallows_rows(cells, delimiter, len(names)):
                has_warned = True
                context.warn(f"{location}, line {line}: a quoted value holds lines that look like rows; a stray quote?")
            yield from _record(names, cells, NO_HEADER, f"line {line}")
            line = last_line + 1
    except csv.Error as error:
        raise ChatError(f"{location}, line {line}: not valid CSV ({error}). Check the quotes in this row.") from None


def _is_quoted_tsv(lines: Iterable[str], width: int) -> bool:
    """Spreadsheets quote TSV as they do CSV. Other programs write quotes as plain text."""
    try:
        return not any(_swallows_rows(cells, "\t", width) for cells in csv.reader(lines, delimiter="\t", strict=True))
    except csv.Error:
        return False


def _swallows_rows(cells: list[str], delimiter: str, width: int) -> bool:
    """Whether a row spans lines that would each be a whole row, were its quotes plain text."""
    lines = delimiter.join(cells).split("\n")
    return len(lines) > 1 and all(line.count(delimiter) == width - 1 for line in filter(None, lines))


def read_workbook_records(stream: IO[bytes], name: str, location: str, context: ReadContext) -> Iterator[Record]:
    """The rows of each sheet that has a header. Where several have one, each is a conversation."""
    from openpyxl import load_workbook

    try:
        # openpyxl warns of styles and other features that do not touch the values.
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # many programs state a wrong size
            sheets = {sheet.title: _numbered_rows(sheet.values) for sheet in workbook.worksheets}
            tops = {title: list(islice(rows, _HEADER_WITHIN_ROWS)) for title, rows in sheets.items()}
            headers = {title: _header_index(top, context.columns) for title, top in tops.items()}
            chats = {title: index for title, index in headers.items() if index is not None}
            if not chats:
                yield from _widest_row(tops)
            for title, index in chats.items():
                header = {"name": f"{name}/{title}"} if len(chats) > 1 else NO_HEADER
                names = tops[title][index][1]
                for number, cells in chain(tops[title][index + 1 :], sheets[title]):
                    yield from _record(names, cells, header, f"sheet {title!r}, row {number}")
            if chats and (others := [title for title, top in tops.items() if top and title not in chats]):
                context.warn(f"{location}: skipped the sheets with no speaker and text: {', '.join(others)}.")
    except Exception as error:  # openpyxl has no error class of its own
        raise ChatError(f"{location}: not a readable workbook ({error}). Save the sheet as CSV.") from error


_NumberedRow = tuple[int, list[str]]


def _numbered_rows(rows: Iterable[Iterable[object]]) -> Iterator[_NumberedRow]:
    from openpyxl.utils.escape import unescape

    for number, row in enumerate(rows, 1):
        yield number, ["" if cell is None else unescape(str(cell)) for cell in row]


def _header_index(rows: list[_NumberedRow], chosen: Mapping[str, str]) -> int | None:
    return next((index for index, (_, cells) in enumerate(rows) if is_header(cells, chosen)), None)


def _widest_row(tops: Mapping[str, list[_NumberedRow]]) -> Iterator[Record]:
    """The likeliest header, as a record, so that the error can list the names that the sheet does have."""
    rows = [
        Record(dict.fromkeys(filter(None, cells)), NO_HEADER, f"sheet {title!r}, row {number}")
        for title, top in tops.items()
        for number, cells in top
    ]
    if rows:
        yield max(rows, key=lambda row: len(row.fields))


def _record(names: list[str], cells: list[str], header: Fields, place: str) -> Iterator[Record]:
    """One record, or none for an empty row, a repeat of the header, or the fence that ends a pasted table."""
    if cells not in (names, ["```"]) and any(map(str.strip, cells)):
        yield Record(dict(zip(names, chain(cells, [None] * len(names)), strict=False)), header, place)
