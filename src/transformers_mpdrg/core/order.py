"""Linking goes through a chat one conversation at a time. These functions see to that order."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

from .errors import InputError

Row = Mapping[str, Any]
Result = TypeVar("Result")


def refuse_alternation(messages: Iterable[Row]) -> Iterator[Row]:
    """The messages, lazily, up to one that goes back to an earlier conversation."""
    seen = set()
    for name, conversation in groupby(messages, _conversation):
        if name in seen:
            raise InputError(
                f"The conversation {name!r} goes on after another one. Give one conversation after another, as "
                "`read_messages` does, or give `DiscourseParser` a list, or use its `live()`."
            )
        seen.add(name)
        yield from conversation


def alternates(messages: Iterable[Row]) -> bool:
    """Whether any conversation goes on after another one."""
    names = [name for name, _ in groupby(messages, _conversation)]
    return len(names) > len(set(names))


def by_conversation(messages: Sequence[Row]) -> list[int]:
    """The messages' positions, with each conversation's together and in their order."""
    positions: dict[object, list[int]] = {}
    for position, message in enumerate(messages):
        positions.setdefault(_conversation(message), []).append(position)
    return [position for conversation in positions.values() for position in conversation]


def in_any_order(function: Callable[[Iterable[Row]], Iterator[Result]], messages: Iterable[Row]) -> Iterator[Result]:
    """One result of `function` for each message. A list whose conversations alternate is sorted, and sorted back."""
    if not isinstance(messages, Sequence) or not alternates(messages):
        return function(messages)
    order = by_conversation(messages)
    results = dict(zip(order, function([messages[position] for position in order]), strict=True))
    return (results[position] for position in range(len(order)))


def _conversation(message: Row) -> object:
    return message.get("conversation")
