"""Finds which stored message each message of an export is, though it was edited or its id has shifted."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

_UNIQUE_ID_CHARACTERS = 10  # a platform's id is at least this long, and no other file uses it for something else
_POSITION_DIGITS = 7


class Entry(NamedTuple):
    """What tells a message from others. `content` is the digest of its writer and its text."""

    id: str
    speaker: str
    time: float | None
    content: int
    is_deleted: bool = False
    id_is_position: bool = False

    @property
    def may_shift(self) -> bool:
        """Whether another export could give its id to another message. A table does not say that it counts rows."""
        return self.id_is_position or (self.id.isdigit() and len(self.id) <= _POSITION_DIGITS)


Key = Callable[[Sequence[Entry], int], Hashable | None]


def match(incoming: Sequence[Entry], stored: Sequence[Entry]) -> list[int | None]:
    """For each incoming message, its index in `stored`, or None if it is new. Both are one conversation, in order."""
    found: list[int | None] = [None] * len(incoming)
    taken: set[int] = set()

    def pair_by(key: Key, fits: Callable[[Entry, Entry], bool]) -> None:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for at in range(len(stored)):
            if at not in taken and (value := key(stored, at)) is not None:
                waiting[value].append(at)
        for index, entry in enumerate(incoming):
            candidates = waiting.get(key(incoming, index)) if found[index] is None else None
            if candidates and fits(entry, stored[candidates[0]]):
                found[index] = at = candidates.popleft()
                taken.add(at)

    # From the surest evidence to the least sure, as a stored message is matched only once.
    pair_by(lambda entries, at: entries[at][:4], lambda new, old: True)
    pair_by(_content_and_time, lambda new, old: new.may_shift)
    pair_by(lambda entries, at: (entries[at].id, entries[at].content), _is_unchanged)
    for distance in (-1, 1, -2, 2):
        pair_by(partial(_with_neighbour, step=distance), _has_shifted)
    pair_by(lambda entries, at: (entries[at].id, entries[at].time), _is_edit)
    pair_by(lambda entries, at: entries[at].id, _is_edit)

    # An edited line of a log has only its place: beside a message that is known, by the same writer at the same time.
    for order, step in ((range(len(incoming)), 1), (range(len(incoming) - 1, -1, -1), -1)):
        for known, index in pairwise(order):
            entry, beside = incoming[index], found[known]
            if beside is None or found[index] is not None or not entry.may_shift:
                continue
            at = beside + step
            if 0 <= at < len(stored) and at not in taken and _is_same_turn(entry, stored[at]):
                found[index] = at
                taken.add(at)
    return found


def _content_and_time(entries: Sequence[Entry], at: int) -> Hashable | None:
    return None if entries[at].time is None else (entries[at].content, entries[at].time)


def _with_neighbour(entries: Sequence[Entry], at: int, step: int) -> Hashable | None:
    """With no times, one "thanks" is told from another by a message near it."""
    return (entries[at].content, entries[at + step].content) if 0 <= at + step < len(entries) else None


def _is_unchanged(new: Entry, old: Entry) -> bool:
    return not new.may_shift or new.time is None or old.time is None


def _has_shifted(new: Entry, old: Entry) -> bool:
    return new.may_shift and (new.time is None or old.time is None)


def _is_same_turn(new: Entry, old: Entry) -> bool:
    """A deleted message may have lost its writer."""
    return new.time == old.time and (new.speaker == old.speaker or new.is_deleted or old.is_deleted)


def _is_edit(new: Entry, old: Entry) -> bool:
    """Whether two messages with one id are the same, though they differ."""
    if new.may_shift:
        return new.time is not None and _is_same_turn(new, old)
    if len(new.id) >= _UNIQUE_ID_CHARACTERS or new.is_deleted:
        return True
    return _is_same_turn(new, old) or (new.speaker == old.speaker and None in (new.time, old.time))
