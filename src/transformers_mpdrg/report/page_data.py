"""A chat as the thread page's scripts read it: in columns, with positions in place of ids."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from ..answers.questions import find_questions
from ..answers.threads import find_threads
from ..core.errors import InputError
from ..core.versions import FORMAT_VERSION
from ..parsing.network.labels import Row, given_parents, is_system
from .page_replies import NONE, Positions, place_replies, rounded

_LATEST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_FINGERPRINT_LENGTH = 24


def page_data(messages: Iterable[Row], replies: Iterable[Row]) -> dict[str, object]:
    """The JSON object inside a page.

    Args:
        messages: Rows of the message table, perhaps with `reply_candidates`. A row that has `is_corrected` took its
            link from a file of corrections, and so belongs in the page's next download.
        replies: As for `write_thread_page`.
    """
    rows, positions = _index(messages)
    names = _speaker_names(rows)
    speaker_numbers = {speaker: number for number, speaker in enumerate(names)}
    conversation_numbers = {conversation: number for number, conversation in enumerate(positions)}
    parents = [_parents(row, positions) for row in rows]
    return {
        "format_version": FORMAT_VERSION,
        "fingerprint": _fingerprint(rows),
        "conversations": list(positions),
        "speakers": list(names.values()),
        "conversation": [conversation_numbers[row["conversation"]] for row in rows],
        "id": [row["id"] for row in rows],
        "speaker": [speaker_numbers[row["speaker"]] for row in rows],
        "text": [row["text"] for row in rows],
        "time": [_whole_seconds(row.get("time")) for row in rows],
        "system": [int(is_system(row)) for row in rows],
        "parents": parents,
        "source": [row.get("reply_source") for row in rows],
        "confidence": [rounded(row.get("reply_confidence")) for row in rows],
        "candidates": [_candidates(row, positions) for row in rows],
        "joined_to": _joined_without_link(rows, parents),
        "corrected": [position for position, row in enumerate(rows) if row.get("is_corrected") and _is_given(row)],
        "questions": _questions(rows),
        "replies": place_replies(replies, rows, positions, names),
    }


def _index(messages: Iterable[Row]) -> tuple[list[Row], Positions]:
    """The rows with their conversations, ids and links as strings, and where each is."""
    rows: list[Row] = []
    positions: Positions = {}
    for message in messages:
        conversation = str(message.get("conversation") or "")
        by_id = positions.setdefault(conversation, {})
        id = str(len(by_id) if message.get("id") is None else message["id"])
        if id in by_id:
            raise InputError(f"Conversation {conversation!r} has two messages with id {id!r}. Make ids unique.")
        by_id[id] = len(rows)
        links = None if message.get("reply_to") is None else [str(parent) for parent in message["reply_to"]]
        rows.append(
            {**message, "conversation": conversation, "id": id, "reply_to": links, "text": message["text"] or ""}
        )
    return rows, positions


def _speaker_names(rows: Sequence[Row]) -> dict[str, str]:
    """What to call each speaker. Two people called Alex become "Alex (1)" and "Alex (2)"."""
    names: dict[str, str] = {}
    for row in rows:
        speaker = row["speaker"]
        names[speaker] = row.get("speaker_name") or names.get(speaker) or str(speaker)
    bearers = Counter(names.values())
    numbered: Counter[str] = Counter()
    for speaker, name in names.items():
        while bearers[name] > 1 and names[speaker] in bearers:  # Somebody may really be called "Alex (1)".
            numbered[name] += 1
            names[speaker] = f"{name} ({numbered[name]})"
    return names


def _fingerprint(rows: Sequence[Row]) -> str:
    """Names the chat in the browser's storage. Links are left out, so that corrections outlast a new parse."""
    content = json.dumps([[row["conversation"], row["id"], row["text"]] for row in rows])
    return hashlib.sha256(content.encode()).hexdigest()[:_FINGERPRINT_LENGTH]


def _whole_seconds(time: float | None) -> int | None:
    return int(time) if time is not None and abs(time) < _LATEST_TIME else None


def _is_given(row: Row) -> bool:
    return given_parents(row) is not None


def _parents(row: Row, positions: Positions) -> list[int] | None:
    """NONE stands for a parent that the chat does not hold."""
    if row["reply_to"] is None:
        return None
    return [positions[row["conversation"]].get(parent, NONE) for parent in row["reply_to"]]


def _candidates(row: Row, positions: Positions) -> list[tuple[int, int]]:
    """Pairs of how far back a candidate is, with 0 for a new thread, and its percentage. Small numbers save room."""
    by_id = positions[row["conversation"]]
    return [
        (0 if parent is None else by_id[row["id"]] - by_id[str(parent)], round(100 * probability))
        for parent, probability in row.get("reply_candidates", {}).items()
    ]


def _joined_without_link(rows: Sequence[Row], parents: Sequence[list[int] | None]) -> list[int]:
    """For each message that no link ties to the rest of its thread, the one before it in that thread. Else NONE."""
    latest: dict[tuple[str, str, str], int] = {}
    joined_to = []
    for position, row in enumerate(rows):
        thread, links = row.get("thread"), parents[position] or []
        if thread is not None:
            group = (row["conversation"], "in thread", thread)
        elif NONE in links:
            group = (row["conversation"], "replies to missing", row["reply_to"][links.index(NONE)])
        else:
            joined_to.append(NONE)
            continue
        is_tied = thread is not None and any(rows[link].get("thread") == thread for link in links if link != NONE)
        joined_to.append(NONE if is_tied else latest.get(group, NONE))
        latest[group] = position
    return joined_to


def _questions(rows: Sequence[Row]) -> list[tuple[int, list[int]]]:
    """Each question's position, with those of all the messages that it was asked in."""
    return [
        (question.post.position, [post.position for post in question.opening])
        for thread in find_threads(rows)
        for question in find_questions(thread)
    ]
