"""Writing a blind rating sheet, and the key that says which system wrote what."""

import csv
import hashlib
import json
import random
import re
from collections.abc import Mapping, Sequence
from typing import IO, Any

from ..core.errors import InputError
from ..core.versions import FORMAT_VERSION

CRITERIA = ("relevance", "fluency", "informativeness")
REFERENCE = "reference"
_COLUMNS = ("id", "item", "context", "addressee", "speaker", "response", *CRITERIA, "best")
_CELL_CHARACTERS = 30_000  # Excel breaks a row at 32,767.
# A spreadsheet set to another separator starts a new cell after a semicolon, tab or line break, even inside quotes.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-+=@－＋＝＠])""")
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def write_rating_sheet(
    contexts: Sequence[Mapping[str, Any]],
    systems: Mapping[str, Sequence[str]],
    file: IO[str],
    *,
    num_items: int = 100,
    seed: int = 0,
) -> dict[str, Any]:
    """Write a CSV sheet for a random sample of `contexts`, and return its key, to be kept from the raters.

    A context has `messages` (each with `speaker` and `text`), `addressee` (a position in them, or None), `speaker`
    and the true `response`, which is rated as the system `reference`. `systems` maps names to one response a context.
    Each item's responses are shuffled, and equal ones share a row.
    """
    _check(contexts, systems, num_items)
    responses = {REFERENCE: [context["response"] for context in contexts], **systems}
    shuffler = random.Random(seed)
    rows, entries = [], []
    for item, index in enumerate(shuffler.sample(range(len(contexts)), min(num_items, len(contexts))), start=1):
        authors: dict[str, list[str]] = {}
        for name, texts in responses.items():
            authors.setdefault(" ".join(texts[index].split()), []).append(name)
        scene = _scene(contexts[index])
        for text in shuffler.sample(list(authors), len(authors)):
            rows.append([str(item), *scene, text])
            scene = ["", "", ""]
            source = {name: contexts[index].get(name) for name in ("conversation", "id")}
            entries.append({"item": item, "systems": authors[text], **source})
    # Row ids carry the sheet's own mark, so that the key of another export is noticed.
    mark = hashlib.sha256(json.dumps([rows, entries]).encode()).hexdigest()[:6]
    ids = [f"s{mark}-{number}" for number in range(1, len(rows) + 1)]
    file.write("\ufeff")  # Excel reads UTF-8 only after this mark.
    writer = csv.writer(file)
    writer.writerow(_COLUMNS)
    writer.writerows([id_, *map(_as_text, row), "", "", "", ""] for id_, row in zip(ids, rows, strict=True))
    return {
        "format_version": FORMAT_VERSION,
        "seed": seed,
        "systems": list(responses),
        "rows": dict(zip(ids, entries, strict=True)),
    }


def check_context(context: Mapping[str, Any], place: str) -> None:
    """Refuse a context that cannot be shown to a rater, naming its `place`."""
    messages, addressee = context.get("messages"), context.get("addressee")
    if not (
        isinstance(messages, list)
        and all(isinstance(message, Mapping) and {"speaker", "text"} <= message.keys() for message in messages)
        and isinstance(context.get("response"), str)
        and "speaker" in context
    ):
        raise InputError(f"{place} needs `messages` (each with `speaker` and `text`), `speaker` and `response`.")
    if addressee is not None and not (isinstance(addressee, int) and 0 <= addressee < len(messages)):
        raise InputError(f"{place} has the addressee {addressee!r}. Use a position in its context, from 0, or null.")


def _check(contexts: Sequence[Mapping[str, Any]], systems: Mapping[str, Sequence[str]], num_items: int) -> None:
    if num_items < 1 or not contexts:
        raise InputError(f"A sheet needs at least one item: num_items is {num_items}, of {len(contexts)} contexts.")
    if REFERENCE in systems:
        raise InputError(f"The name {REFERENCE!r} is taken by the true responses. Give that system another.")
    for name, texts in systems.items():
        if len(texts) != len(contexts):
            raise InputError(f"{name} has {len(texts)} responses for {len(contexts)} contexts. Give one for each.")
    for number, context in enumerate(contexts, start=1):
        check_context(context, f"Context {number}")


def _scene(context: Mapping[str, Any]) -> list[str]:
    lines = [
        " ".join(f"[{number}] {message['speaker']}: {message['text']}".split())
        for number, message in enumerate(context["messages"], start=1)
    ]
    addressee = context.get("addressee")
    return ["\n".join(lines), "(none)" if addressee is None else lines[addressee], str(context["speaker"])]


def _as_text(cell: str) -> str:
    if len(cell) > _CELL_CHARACTERS:
        cell = f"{cell[: _CELL_CHARACTERS // 2]} [...] {cell[-_CELL_CHARACTERS // 2 :]}"
    return _FORMULA_START.sub("'", _UNPRINTABLE.sub("\ufffd", cell))
