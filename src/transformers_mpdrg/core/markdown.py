"""Markdown in which data stays text."""

import re
from collections.abc import Iterable, Sequence

MARKUP = re.compile(
    r"""
    [\\|<`*~$&]                       # would end a cell, or start HTML, code, emphasis, mathematics or an entity
    | (?<=\])[(\[]                    # would make a link or a picture of the brackets before it
    | (?<![^\W_])_ | _(?![^\W_])      # emphasis, which an underscore inside a word is not
    """,
    re.VERBOSE,
)
NUMBER = re.compile(r"[-+]?\d")
NARROWEST_COLUMN = 3


def markdown_text(value: object) -> str:
    """`value` on one line, escaped so that a Markdown viewer shows it as it is."""
    line = " ".join(str(value).split())
    return MARKUP.sub(r"\\\g<0>", line)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells stay text, padded to read well in a terminal too. Columns of numbers align right.

    ```python
    >>> print(markdown_table(["System", "Accuracy"], [["previous", "58.3"]]))
    | System   | Accuracy |
    | -------- | -------: |
    | previous |     58.3 |
    ```

    Args:
        header: The columns' titles.
        rows: The cells of each row. They are written with `str`, so format numbers first.
    """
    columns = [_padded([markdown_text(cell) for cell in column]) for column in zip(header, *rows, strict=True)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def _padded(column: list[str]) -> list[str]:
    """A column's title, rule and cells, all of one width."""
    title, *cells = column
    width = max(NARROWEST_COLUMN, *map(len, column))
    if all(NUMBER.match(cell) for cell in cells if cell):
        return [title.rjust(width), ":".rjust(width, "-"), *(cell.rjust(width) for cell in cells)]
    return [title.ljust(width), "-" * width, *(cell.ljust(width) for cell in cells)]
