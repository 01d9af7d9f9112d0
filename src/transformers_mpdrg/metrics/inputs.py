"""Reading files of responses, and the other small files that scoring and reports take."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ..chat.containers.sources import find_files
from ..chat.context import ReadContext
from ..chat.documents import FileDocument
from ..core.errors import InputError

_Path = str | os.PathLike[str]
_RESPONSE_KEYS = ("response", "text")


def read_text_lines(path: _Path) -> list[str]:
    """The lines of the file at `path`, decoded as a chat's are. A carriage return inside a line does not end it."""
    with ExitStack() as resources:
        files = find_files(path, resources)
        if len(files) != 1 or not files[0].named_by_user or files[0].is_workbook():
            raise InputError(f"{path} is a folder, pattern or zip. Name one text file; save a spreadsheet as CSV.")
        lines = list(FileDocument(files[0], ReadContext()).lines())
    if lines and lines[0].count("\0") > 1:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return lines


def read_json_rows(path: _Path) -> dict[str, dict[str, Any]]:
    """The objects in JSON Lines or a JSON list at `path`, each under its place, such as `replies.jsonl, line 3`."""
    rows = _json_values(path, read_text_lines(path))
    for place, row in rows.items():
        if not isinstance(row, dict):
            raise InputError(f"{place}: expected a JSON object, found {row!r:.60}. Write one object a line.")
    return rows


def read_responses(path: _Path) -> list[str]:
    """The responses in the file at `path`: one a line, or JSON Lines with a `response` or `text` key."""
    lines = read_text_lines(path)
    if not _is_json(path, lines):
        return lines
    responses = []
    for place, row in _json_values(path, lines).items():
        text = row
        if isinstance(row, dict):
            text = next((row[key] for key in _RESPONSE_KEYS if key in row), None)
        if not isinstance(text, str):
            raise InputError(f'{place}: no text under "response" or "text". Write an empty response as "".')
        responses.append(text)
    return responses


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def _is_json(path: _Path, lines: Sequence[str]) -> bool:
    if os.fspath(path).lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson")):
        return True
    filled = [line.lstrip() for line in lines if line.strip()]
    if not filled or filled[0][0] not in "[{":
        return False
    # A plain response can itself be JSON, so one such line is not enough unless it has our key.
    first = _parsed(filled[0])
    if isinstance(first, dict):
        return any(key in first for key in _RESPONSE_KEYS) or all(line.startswith("{") for line in filled)
    return isinstance(_parsed("\n".join(lines)), list | dict)


def _json_values(path: _Path, lines: Sequence[str]) -> dict[str, Any]:
    whole = _parsed("\n".join(lines))
    if isinstance(whole, list | dict):
        items = whole if isinstance(whole, list) else [whole]
        return {f"{path}, item {number}": item for number, item in enumerate(items, start=1)}
    values = {}
    for number, line in enumerate(lines, start=1):
        if line.strip():
            place = f"{path}, line {number}"
            values[place] = _parsed(line)
            if values[place] is None:
                raise InputError(f"{place}: not a JSON object. Write one whole object on each line.")
    return values
