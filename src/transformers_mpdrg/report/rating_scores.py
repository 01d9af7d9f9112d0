"""Reading filled rating sheets, and scoring the systems."""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.versions import __version__, check_format_version
from ..metrics.agreement import fleiss_kappa
from ..metrics.bootstrap import ratio_interval
from ..metrics.inputs import read_json_rows, read_text_lines
from .rating_sheet import CRITERIA

_Path = str | os.PathLike[str]
_NEEDED = ("id", *CRITERIA, "best")
_YES = re.compile(r"1([.,]0+)?|y|yes|true|x|✓|✔")
_NO = re.compile(r"0([.,]0+)?|n|no|false")


class _Rating(NamedTuple):
    """One rater's view of one response. `best` is its share of that rater's vote on the item."""

    criteria: tuple[bool, ...]
    best: float


def read_rating_key(path: _Path) -> dict[str, Any]:
    """Read the key that was saved with a sheet."""
    key = next(iter(read_json_rows(path).values()), {})
    if not {"format_version", "systems", "rows"} <= key.keys():
        raise InputError(f"{path} is not a rating key. Pass the --key file that `mpdrg rate export` wrote.")
    check_format_version(key["format_version"], os.fspath(path))
    return key


def score_rating_sheets(paths: Sequence[_Path], key: Mapping[str, Any]) -> dict[str, Any]:
    """Score filled sheets, one for each rater. A rater may leave whole items out.

    Each system gets `score` (0 to 3) with its 95% bootstrap interval over items, the share of responses that meet each
    criterion and the share of `best` votes (0 to 100), and Fleiss' `kappa` on the 0 to 3 score.
    """
    if len({os.path.realpath(path) for path in paths}) != len(paths) or not paths:
        raise InputError("Give each rater's sheet once.")
    by_row: dict[str, list[_Rating]] = defaultdict(list)
    for path in paths:
        for id_, rating in _read_sheet(path, key["rows"]).items():
            by_row[id_].append(rating)
    rated = [(entry, by_row[id_]) for id_, entry in key["rows"].items() if id_ in by_row]
    return {
        "systems": {
            name: _summary([ratings for entry, ratings in rated if name in entry["systems"]]) for name in key["systems"]
        },
        "kappa": fleiss_kappa([sum(rating.criteria) for rating in ratings] for _, ratings in rated),
        "num_raters": len(paths),
        "num_items": len({entry["item"] for entry, _ in rated}),
        "signature": f"ratings|score:0-3|kappa:fleiss-on-score|version:{__version__}",
    }


def _summary(items: list[list[_Rating]]) -> dict[str, Any]:
    scores = [[sum(rating.criteria) for rating in ratings] for ratings in items]
    interval = ratio_interval([sum(row) for row in scores], [len(row) for row in scores])
    every = [rating for ratings in items for rating in ratings]
    return {
        "score": interval["value"],
        "score_low": interval["low"],
        "score_high": interval["high"],
        **{name: 100 * fmean(rating.criteria[n] for rating in every) for n, name in enumerate(CRITERIA)},
        "best": 100 * fmean(rating.best for rating in every),
        "kappa": fleiss_kappa(scores),
        "num_ratings": len(every),
    }


def _read_sheet(path: _Path, entries: Mapping[str, Mapping[str, Any]]) -> dict[str, _Rating]:
    marks: dict[str, dict[str, bool | None]] = {}
    for place, cells in _sheet_rows(path):
        id_ = cells.pop("id")
        if id_ not in entries:
            raise InputError(f"{place}: the key has no id {id_!r:.40}. Restore the id, or pass this sheet's own --key.")
        if id_ in marks:
            raise InputError(f"{place}: the id {id_} appears twice. Keep one file for each rater.")
        marks[id_] = {name: _mark(cell, f"{place}, {name}") for name, cell in cells.items()}
    items: dict[int, list[str]] = defaultdict(list)
    for id_, entry in entries.items():
        items[entry["item"]].append(id_)
    ratings = {}
    for item, ids in items.items():
        if all(mark is None for id_ in ids for mark in marks.get(id_, {}).values()):
            continue
        for id_ in ids:
            if blank := [name for name in CRITERIA if marks.get(id_, {}).get(name) is None]:
                raise InputError(
                    f"{path}, item {item}, id {id_}: no {blank[0]}. Enter 0 or 1, or clear the whole item."
                )
        winners = sum(len(entries[id_]["systems"]) for id_ in ids if marks[id_]["best"])
        if not winners:
            raise InputError(f"{path}, item {item}: no response is marked best. Enter 1 under best for one of them.")
        for id_ in ids:
            criteria = tuple(bool(marks[id_][name]) for name in CRITERIA)
            ratings[id_] = _Rating(criteria, bool(marks[id_]["best"]) / winners)
    if not ratings:
        raise InputError(f"{path} holds no ratings. Pass a filled sheet.")
    return ratings


def _mark(cell: str, place: str) -> bool | None:
    if cell and not (_YES.fullmatch(cell) or _NO.fullmatch(cell)):
        raise InputError(f"{place}: found {cell!r:.40}. Enter 1 for yes or 0 for no.")
    return bool(_YES.fullmatch(cell)) if cell else None


def _plain(cells: Sequence[str]) -> list[str]:
    return [cell.strip().strip("'\"").lower() for cell in cells]


def _sheet_rows(path: _Path) -> Iterator[tuple[str, dict[str, str]]]:
    """The place and the needed cells of each row under the header, whichever separator the file was saved with."""
    # Older Mac spreadsheets end rows with a carriage return, and lines within a cell with a line feed.
    lines = [f"{part}\n" for line in read_text_lines(path) for part in line.split("\r")]
    try:
        for start, line in enumerate(lines):
            for separator in ",;\t|":
                names = _plain(next(csv.reader([line], delimiter=separator), []))
                if set(_NEEDED) <= set(names):
                    yield from _rows_under(names, lines[start + 1 :], separator, path, start + 2)
                    return
    except csv.Error as error:
        raise InputError(f"{path} is not valid CSV ({error}). Save it again from the spreadsheet.") from None
    raise InputError(f"{path} has no header row with {', '.join(_NEEDED)}. Restore it, and save the sheet as CSV.")


def _rows_under(
    names: list[str], lines: list[str], separator: str, path: _Path, first_number: int
) -> Iterator[tuple[str, dict[str, str]]]:
    if repeated := [name for name in _NEEDED if names.count(name) > 1]:
        raise InputError(f"{path} has two {repeated[0]} columns. Keep one file for each rater.")
    for number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), start=first_number):
        found = dict(zip(names, _plain(row), strict=False))
        cells = {name: found.get(name, "") for name in _NEEDED}
        # Blank rows, repeated headers and a note under the table hold no ratings.
        if cells["id"] != "id" and any(cells[name] for name in _NEEDED[1:]):
            yield f"{path}, row {number}", cells
