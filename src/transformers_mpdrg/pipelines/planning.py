"""Decides which messages to answer and what the model sees, from the end of a log alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.messages import as_row, as_seconds, given_id, refuse_repeated_ids
from ..models.processing import AddresseeProcessor
from ..parsing.network.labels import is_system
from ..parsing.network.structure import CHOOSE_CONTEXT
from .reply_parsing import with_parser_links

EVERY_CANDIDATE = "all"

Rows = dict[int, dict[str, Any]]  # by position in the log, in order


@dataclass
class Plan:
    """An example, the positions in its context to answer, and for each the result that awaits its reply."""

    example: dict[str, Any]
    addressees: list[int | None]
    results: list[dict[str, Any]]
    is_for_all: bool


def plan_replies(processor: AddresseeProcessor, request: Any) -> Plan:
    """What to generate for one input of the `multi-party-response` pipeline."""
    if not isinstance(request, Mapping) or request.get("speaker") is None or not _is_log(request.get("messages")):
        raise InputError('Give a dict with "messages", a list of the chat so far, and "speaker", who writes next.')
    messages, speaker = request["messages"], str(request["speaker"])
    rows = _latest_rows(messages, max(CHOOSE_CONTEXT, processor.window))
    if not rows:
        raise InputError('"messages" has nothing to answer. Give at least one message that is not a system line.')
    named = (row["speaker_name"] for row in rows.values() if row["speaker"] == speaker and row.get("speaker_name"))
    name = request.get("speaker_name") or next(named, None)
    ranking = processor.structure.choose(
        list(rows.values()), speaker, name, as_seconds(request.get("time"), "The input")
    )
    positions = {row["id"]: position for position, row in rows.items()}
    options = [*(positions[parent] for parent in ranking.ids), None]
    probabilities = dict(zip(options, np.exp(ranking.log_probs).clip(max=1).tolist(), strict=True))
    if processor.show_links:
        rows = dict(zip(rows, map(dict, with_parser_links(rows.values(), processor.structure)), strict=True))

    shown = list(rows)[-processor.window :]
    is_for_all = isinstance(request.get("addressee"), str) and request["addressee"] == EVERY_CANDIDATE
    chosen: Sequence[int | None] = shown
    if not is_for_all:
        addressee = _named_addressee(request)
        if addressee is None:
            addressee = _likeliest(probabilities, rows, speaker, processor.new_thread_candidate)
        if addressee is not None and addressee not in shown:
            rows.setdefault(addressee, as_row(messages[addressee], addressee))
            shown = [addressee, *(shown[1:] if len(shown) == processor.window else shown)]
        chosen = [addressee]
    results = [
        {
            "addressee": position,
            "addressee_id": None if position is None else given_id(messages[position], position),
            "speaker": request["speaker"],
            "probability": probabilities.get(position),
        }
        for position in chosen
    ]
    example = {"messages": [rows[position] for position in shown], "speaker": speaker, "speaker_name": name}
    return Plan(example, [None if at is None else shown.index(at) for at in chosen], results, is_for_all)


def _is_log(messages: Any) -> bool:
    return hasattr(messages, "__len__") and hasattr(messages, "__getitem__") and not isinstance(messages, str | Mapping)


def _latest_rows(messages: Sequence[Any], count: int) -> Rows:
    """The last `count` messages of the last conversation, without system lines. Nothing before them is touched."""
    latest: Rows = {}
    for position in reversed(range(len(messages))):
        row = as_row(messages[position], position)
        if latest and row.get("conversation") != next(iter(latest.values())).get("conversation"):
            break
        if not is_system(row):
            latest[position] = row
        if len(latest) == count:
            break
    refuse_repeated_ids(list(latest.values()))
    return dict(reversed(latest.items()))


def _named_addressee(request: Mapping[str, Any]) -> int | None:
    messages, position, wanted = request["messages"], request.get("addressee"), request.get("addressee_id")
    if position is not None and wanted is not None:
        raise InputError('Give "addressee" or "addressee_id", not both.')
    if wanted is not None:
        backwards = reversed(range(len(messages)))
        position = next((at for at in backwards if as_row(messages[at], at)["id"] == str(wanted)), None)
        if position is None:
            raise InputError(f"addressee_id is {wanted!r}, but no message has that id.")
    if position is None:
        return None
    if isinstance(position, bool) or not isinstance(position, Integral) or int(position) not in range(len(messages)):
        raise InputError(
            f'addressee is {position!r}. Give a position from 0 to {len(messages) - 1}, "{EVERY_CANDIDATE}", or None '
            'to let the model choose. To name a message by its id, use "addressee_id".'
        )
    row = as_row(messages[int(position)], int(position))
    if is_system(row):
        raise InputError(f"Message {row['id']} is a system line, which cannot be answered. Choose another.")
    return int(position)


def _likeliest(probabilities: dict[int | None, float], rows: Rows, speaker: str, may_start_thread: bool) -> int | None:
    others = [at for at in probabilities if at is not None and rows[at]["speaker"] != speaker]
    with_text = [at for at in others if rows[at]["text"].strip()]
    anything = [at for at in probabilities if at is not None or may_start_thread]
    return max(with_text or others or anything, key=probabilities.__getitem__)
