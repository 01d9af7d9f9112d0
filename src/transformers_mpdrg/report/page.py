"""A chat's threads as one self-contained web page."""

import base64
import hashlib
import html
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from string import Template
from typing import IO, Any

import numpy as np

from ..core.errors import InputError
from ..core.files import atomic_write
from ..core.versions import FORMAT_VERSION
from ..metrics.threads import connect

_Row = Mapping[str, Any]
_NUM_COLOURS = 10  # As in page.css.


def write_thread_page(
    messages: Iterable[_Row],
    file: str | os.PathLike[str] | IO[str],
    *,
    title: str,
    replies: Iterable[_Row] | None = None,
) -> None:
    """Write message rows as an HTML page, to a path or an open text file. Links are shown as they are, never predicted.

    `replies` are generated replies to show under the messages they answer: rows with `conversation`, `addressee_id`,
    `speaker`, `response` and, optionally, `probability`.
    """
    style, script, template = (
        resources.files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js", "page.html")
    )
    data = json.dumps(_page_data(list(messages), replies or []), separators=(",", ":"), allow_nan=False)
    page = Template(template).substitute(
        title=html.escape(title).encode("ascii", "xmlcharrefreplace").decode(),
        data=data.replace("<", "\\u003c"),  # With no "<", nothing in a chat can end the element that holds it.
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
    )
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as opened:
            opened.write(page)
    else:
        file.write(page)


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _finite(value: float | None, digits: int) -> float | None:
    return round(float(value), digits) if value is not None and math.isfinite(value) else None


def _page_data(rows: Sequence[_Row], replies: Iterable[_Row]) -> dict[str, Any]:
    """The chat as columns, with positions in place of ids, so that the page's script looks nothing up by name."""
    places: dict[str, dict[str, int]] = {}
    speakers: dict[str, int] = {}
    names: dict[str, str] = {}
    conversation_of, ids = [str(row.get("conversation") or "") for row in rows], []
    for index, (conversation, row) in enumerate(zip(conversation_of, rows, strict=True)):
        known = places.setdefault(conversation, {})
        ids.append(str(len(known) if row.get("id") is None else row["id"]))
        if known.setdefault(ids[-1], index) != index:
            raise InputError(f"Conversation {conversation!r} has two messages with id {ids[-1]!r}. Make ids unique.")
        speakers.setdefault(row["speaker"], len(speakers))
        names[row["speaker"]] = row.get("speaker_name") or names.get(row["speaker"]) or str(row["speaker"])
    conversations = {name: index for index, name in enumerate(places)}
    threads = _threads(rows, conversation_of, ids)
    return {
        "format_version": FORMAT_VERSION,
        "conversations": list(conversations),
        "speakers": list(names.values()),
        "colours": _colours(threads),
        "conversation": [conversations[name] for name in conversation_of],
        "id": ids,
        "speaker": [speakers[row["speaker"]] for row in rows],
        "text": [row["text"] for row in rows],
        "time": [_finite(row.get("time"), 0) for row in rows],
        "system": [int(row.get("kind") == "system") for row in rows],
        # -1 is a parent that the chat does not hold.
        "parents": [
            None if row.get("reply_to") is None else [places[name].get(str(id_), -1) for id_ in row["reply_to"]]
            for name, row in zip(conversation_of, rows, strict=True)
        ],
        "source": [row.get("reply_source") for row in rows],
        "confidence": [_finite(row.get("reply_confidence"), 3) for row in rows],
        "thread": threads,
        "replies": [_place_reply(number, reply, places, names) for number, reply in enumerate(replies, start=1)],
    }


def _threads(rows: Sequence[_Row], conversation_of: Sequence[str], ids: Sequence[str]) -> list[int]:
    """Thread numbers in order of first appearance. Messages are joined by a link, or by the same `thread` value."""
    nodes = {(name, "id", id_): index for index, (name, id_) in enumerate(zip(conversation_of, ids, strict=True))}
    edges = []
    for index, (name, row) in enumerate(zip(conversation_of, rows, strict=True)):
        ends = [(name, "id", str(parent)) for parent in row.get("reply_to") or []]
        if row.get("thread") is not None:
            ends.append((name, "thread", row["thread"]))
        edges += [(index, nodes.setdefault(end, len(nodes))) for end in ends]
    left, right = np.array(edges, dtype=int).reshape(-1, 2).T
    numbers: dict[int, int] = {}
    return [numbers.setdefault(label, len(numbers)) for label in connect(left, right, len(nodes))[: len(rows)].tolist()]


def _colours(threads: Sequence[int]) -> list[int]:
    """A colour for each thread, -1 for a lone message: the one that has been out of use for longest."""
    ends = {thread: index for index, thread in enumerate(threads)}
    busy_until = [-1] * _NUM_COLOURS
    colours: list[int] = []
    for index, thread in enumerate(threads):
        if thread == len(colours):
            colours.append(-1 if ends[thread] == index else busy_until.index(min(busy_until)))
            if colours[-1] >= 0:
                busy_until[colours[-1]] = max(ends[thread], busy_until[colours[-1]])
    return colours


def _place_reply(number: int, reply: _Row, places: dict[str, dict[str, int]], names: dict[str, str]) -> dict[str, Any]:
    probability = reply.get("probability")
    if not isinstance(reply.get("response"), str) or "addressee_id" not in reply:
        raise InputError(f"Reply {number} needs `response` and `addressee_id`, as `mpdrg generate` writes them.")
    if not isinstance(probability, int | float | None):
        raise InputError(f"Reply {number} has the probability {probability!r}. Use a number from 0 to 1, or null.")
    conversation, addressee = reply.get("conversation"), reply["addressee_id"]
    # A lone conversation is named after its file, which may have been renamed since.
    known = next(iter(places.values())) if len(places) == 1 else places.get(str(conversation), {})
    # A reply to no message in particular goes at the end.
    place = max(known.values(), default=None) if addressee is None else known.get(str(addressee))
    if place is None:
        raise InputError(
            f"Reply {number} answers message {addressee!r} of conversation {conversation!r}, which the chat does not "
            "hold. Show the replies with the chat they were generated from."
        )
    speaker = str(reply.get("speaker") or "")
    return {
        "message": place,
        "addressed": addressee is not None,
        "speaker": names.get(speaker, speaker),
        "text": reply["response"],
        "probability": _finite(probability, 3),
    }
