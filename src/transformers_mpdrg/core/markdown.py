"""Markdown in which data stays text."""

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

MARKUP = re.compile(
    r"""
    [\\|<`*~$&]                       # would end a cell, or start HTML, code, emphasis, mathematics or an entity
    | (?<=\])[(\[]                    # would make a link or a picture of the brackets before it
    | (?<![^\W_])_ | _(?![^\W_])      # emphasis, which an underscore inside a word is not
    """,
    re.VERBOSE,
)
NUMBER = re.compile(r"[-+]?\d")


def markdown_text(value: object) -> str:
    """`value` on one line, escaped so that a Markdown viewer shows it as it is."""
    line = " ".join(str(value).split())
    return MARKUP.sub(r"\\\g<0>", line)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells stay text. They are written with `str`, so format numbers first; those align right."""
    titles, *cells = ([markdown_text(cell) for cell in row] for row in (header, *rows))
    sides = ["right" if all(map(NUMBER.match, filter(None, column))) else "left" for column in zip(*cells, strict=True)]
    return tabulate(cells, titles, tablefmt="pipe", colalign=sides, disable_numparse=True)
