"""Decides which messages to answer and what the model sees, from the end of a log alone."""

import difflib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.messages import as_row, as_seconds, given_id, refuse_repeated_ids
from ..core.windows import DEFAULT_WINDOW
from ..linking.parser import DiscourseParser
from ..models.processing import AddresseeProcessor
from ..parsing.network.labels import Row, is_system
from ..parsing.network.structure import CHOOSE_CONTEXT, StructureModel

EVERY_CANDIDATE, OPEN_QUESTION = "all", "open"
INPUT_KEYS = ("messages", "speaker", "speaker_name", "addressee", "addressee_id", "time")

RowsByPosition = dict[int, Row]  # in the order of the log
Withhold = Callable[[list[Row]], list[Row]]
_FURTHEST_AMONG_OTHERS = 1000  # messages back, where conversations alternate


class Log:
    """The latest messages of a conversation, without system lines. Nothing before them is touched.

    It reads at most `size` messages before the position `end`. `withhold` takes out what may not be passed on.
    """

    def __init__(
        self, messages: Sequence[Any], structure: StructureModel, size: int, end: int, withhold: Withhold
    ) -> None:
        self.structure, self._messages, self._withhold = structure, messages, withhold
        latest: dict[int, dict[str, Any]] = {}
        for position in reversed(range(end)):
            row = as_row(messages[position], position)
            if latest and row.get("conversation") != next(iter(latest.values())).get("conversation"):
                if end - position > _FURTHEST_AMONG_OTHERS:
                    break
                continue
            if not is_system(row):
                latest[position] = row
            if len(latest) == size:
                break
        refuse_repeated_ids(list(latest.values()))
        self.rows: RowsByPosition = dict(zip(reversed(latest), withhold([*reversed(latest.values())]), strict=True))

    def up_to(self, position: int) -> "Log":
        """The same chat as it was after an older message."""
        return Log(self._messages, self.structure, CHOOSE_CONTEXT, position + 1, self._withhold)


@dataclass
class Plan:
    """What to write for one input."""

    log: Log
    example: dict[str, Any]  # the window of messages that a trained model reads, and who replies
    addressees: list[int | None]  # the positions in that window to answer. There are none if no question is open
    results: list[dict[str, Any]]  # for each addressee, the result that awaits its reply
    is_for_all: bool  # every message of the window was asked for


def needs_package(what: str) -> InputError:
    """The error for something that a checkpoint's own copy of the pipeline cannot do."""
    return InputError(
        f"{what} is not part of a checkpoint's own code. Install transformers-mpdrg, and `import transformers_mpdrg` "
        "before calling pipeline()."
    )


def plan_replies(
    processor: AddresseeProcessor | None,
    request: Any,
    *,
    withhold: Withhold = list,
    find_open: Callable[[Log, str], int | None] | None = None,
) -> Plan:
    """What to write for one input of the `multi-party-response` pipeline.

    With no `processor`, the shipped parser and the default window serve. `find_open` gives the position of the latest
    question that waits for the speaker, if there is one.
    """
    _check_request(request)
    structure = processor.structure if processor else shipped_structure()
    window = processor.window if processor else DEFAULT_WINDOW
    messages, speaker = request["messages"], str(request["speaker"])
    log = Log(messages, structure, max(CHOOSE_CONTEXT, window), len(messages), withhold)
    rows = dict(log.rows)
    if not rows:
        raise InputError('"messages" has nothing to answer. Give at least one message that is not a system line.')
    names = (row["speaker_name"] for row in rows.values() if row["speaker"] == speaker and row.get("speaker_name"))
    name = request.get("speaker_name") or next(names, None)
    probabilities = _probabilities(structure, rows, speaker, name, as_seconds(request.get("time"), "The input"))
    if processor and processor.show_links:
        rows = dict(zip(rows, DiscourseParser(structure).stream(rows.values(), keep_predicted=True), strict=True))

    shown = list(rows)[-window:]
    rule = request["addressee"] if isinstance(request.get("addressee"), str) else None
    chosen: Sequence[int | None]
    if rule == EVERY_CANDIDATE:
        chosen = shown
    elif rule == OPEN_QUESTION:
        if find_open is None:
            raise needs_package(f'addressee="{OPEN_QUESTION}"')
        question = find_open(log, speaker)
        chosen = [] if question is None else [question]
    elif (named := _named_addressee(request)) is not None:
        chosen = [named]
    else:
        chosen = [_likeliest(probabilities, rows, speaker, bool(processor and processor.new_thread_candidate))]

    for position in chosen:
        if position is not None and position not in shown:  # an older addressee takes the window's first place
            if position not in rows:
                rows[position] = log.up_to(position).rows[position]
            shown = [position, *(shown[1:] if len(shown) == window else shown)]
    results = [
        {
            "addressee": position,
            "addressee_id": None if position is None else given_id(messages[position], position),
            "speaker": request["speaker"],
            "probability": probabilities.get(position),
            "sources": [],
        }
        for position in chosen
    ]
    example = {"messages": [rows[position] for position in shown], "speaker": speaker, "speaker_name": name}
    addressees = [None if position is None else shown.index(position) for position in chosen]
    return Plan(log, example, addressees, results, is_for_all=rule == EVERY_CANDIDATE)


@cache
def shipped_structure() -> StructureModel:
    return StructureModel.from_pretrained()


def _check_request(request: Any) -> None:
    if not isinstance(request, Mapping) or request.get("speaker") is None or not _is_log(request.get("messages")):
        raise InputError('Give a dict with "messages", a list of the chat so far, and "speaker", who writes next.')
    if request.get("addressee") is not None and request.get("addressee_id") is not None:
        raise InputError('Give "addressee" or "addressee_id", not both.')
    for key in request:
        if key not in INPUT_KEYS:
            close = difflib.get_close_matches(str(key), INPUT_KEYS, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(INPUT_KEYS)}."
            warnings.warn(f"The input key {key!r} is unknown, and has no effect. {hint}", stacklevel=2)


def _is_log(messages: Any) -> bool:
    return hasattr(messages, "__len__") and hasattr(messages, "__getitem__") and not isinstance(messages, str | Mapping)


def _probabilities(
    structure: StructureModel, rows: RowsByPosition, speaker: str, name: str | None, time: float | None
) -> dict[int | None, float]:
    """That the speaker answers each position next. None stands for starting a thread."""
    ranking = structure.choose(list(rows.values()), speaker, name, time)
    positions = {row["id"]: position for position, row in rows.items()}
    options = [*(positions[parent] for parent in ranking.ids), None]
    return dict(zip(options, np.exp(ranking.log_probs).clip(max=1).tolist(), strict=True))


def _named_addressee(request: Mapping[str, Any]) -> int | None:
    messages, position, wanted = request["messages"], request.get("addressee"), request.get("addressee_id")
    if wanted is not None:
        backwards = reversed(range(len(messages)))
        position = next((at for at in backwards if as_row(messages[at], at)["id"] == str(wanted)), None)
        if position is None:
            raise InputError(f"addressee_id is {wanted!r}, but no message has that id.")
    if position is None:
        return None
    if isinstance(position, bool) or not isinstance(position, Integral) or int(position) not in range(len(messages)):
        raise InputError(
            f'addressee is {position!r}. Give a position from 0 to {len(messages) - 1}, "{EVERY_CANDIDATE}", '
            f'"{OPEN_QUESTION}", or None to let the model choose. To name a message by its id, use "addressee_id".'
        )
    row = as_row(messages[int(position)], int(position))
    if is_system(row):
        raise InputError(f"Message {row['id']} is a system line, which cannot be answered. Choose another.")
    return int(position)


def _likeliest(
    probabilities: dict[int | None, float], rows: RowsByPosition, speaker: str, may_start_thread: bool
) -> int | None:
    others = [at for at in probabilities if at is not None and rows[at]["speaker"] != speaker]
    with_text = [at for at in others if rows[at]["text"].strip()]
    anything = [at for at in probabilities if at is not None or may_start_thread]
    return max(with_text or others or anything, key=probabilities.__getitem__)
