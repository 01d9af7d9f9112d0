"""Generated replies and their sources, checked and placed under the messages of a thread page."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

from ..chat.readers.common.fields import as_text
from ..core.errors import InputError
from ..parsing.network.labels import Row

logger = logging.getLogger(__name__)

NONE = -1  # No message, as in the page's scripts.
Positions = dict[str, dict[str, int]]  # Where each message is in the chat, by conversation and then by id.

_DIGITS = 3
_SAME_CHAT = "Show the replies with the chat they were generated from."


class ReplyError(InputError):
    """A reply that a page cannot show. The message names it by its number, from 1."""


def rounded(value: float | None, digits: int = _DIGITS) -> float | None:
    """A number as short as the page needs it, or None where JSON could not hold it."""
    return round(float(value), digits) if value is not None and math.isfinite(value) else None


def check_replies(replies: Iterable[Row]) -> list[Row]:
    """The replies as a list, once each is known to have the shape that `mpdrg generate` writes."""
    checked = list(replies)
    for number, reply in enumerate(checked, start=1):
        if not isinstance(reply.get("response"), str) or "addressee_id" not in reply:
            raise ReplyError(f"Reply {number} needs `response` and `addressee_id`, as `mpdrg generate` writes them.")
        probability = reply.get("probability")
        if not _is_number_or_none(probability) or not 0 <= (rounded(probability) or 0) <= 1:
            raise ReplyError(f"Reply {number} has the probability {probability!r}. Use a number from 0 to 1, or null.")
        sources = sources_of(reply)
        if not isinstance(sources, list | tuple) or not all(map(_is_source, sources)):
            raise ReplyError(
                f"Reply {number} has `sources` that cannot be read. Give a list of objects with `conversation`, `id`, "
                "`text` and a number as `similarity`."
            )
    return checked


def place_replies(
    replies: Sequence[Row], rows: Sequence[Row], positions: Positions, names: Mapping[str, str]
) -> list[dict[str, object]]:
    """Each reply as the page's scripts read it. `replies` have been checked, and `names` are the speakers'."""
    old_name = _old_name(replies, positions)
    if old_name is not None:
        (name,) = positions
        logger.warning(f"The replies are for conversation {old_name!r}, but this one is {name!r}. {_SAME_CHAT}")
        positions = {old_name: positions[name]}
    placed: list[dict[str, object]] = []
    for number, reply in enumerate(replies, start=1):
        speaker = as_text(reply.get("speaker"))
        placed.append(
            {
                "message": _addressee_position(number, reply, positions),
                "addressed": reply["addressee_id"] is not None,
                "renamed": old_name is not None,
                "speaker": names.get(speaker, speaker),
                "text": reply["response"],
                "probability": rounded(reply.get("probability")),
                "sources": [_place_source(source, rows, positions) for source in sources_of(reply)],
            }
        )
    return placed


def _old_name(replies: Sequence[Row], positions: Positions) -> str | None:
    """The other name that all replies give a lone conversation. It is named after its file, which may be renamed."""
    named = {as_text(reply.get("conversation")) for reply in replies} - {""}
    return named.pop() if len(named) == len(positions) == 1 and named != positions.keys() else None


def _addressee_position(number: int, reply: Row, positions: Positions) -> int:
    conversation, addressee = as_text(reply.get("conversation")), reply["addressee_id"]
    if not conversation and len(positions) == 1:
        (conversation,) = positions
    by_id = positions.get(conversation, {})
    # A reply to no message in particular goes at the end.
    position = max(by_id.values(), default=None) if addressee is None else by_id.get(str(addressee))
    if position is None:
        raise ReplyError(
            f"Reply {number} answers message {addressee!r} of conversation {conversation!r}, which the chat does not "
            f"hold. {_SAME_CHAT}"
        )
    return position


def _place_source(source: Row, rows: Sequence[Row], positions: Positions) -> dict[str, object]:
    conversation, id = source_key(source)
    position = positions.get(conversation, {}).get(id, NONE)
    # A memory may hold another chat with the same names and ids.
    if position != NONE and not share_most_words(source["text"], rows[position]["text"]):
        position = NONE
    return {
        "message": position,
        "conversation": conversation,
        "id": id,
        "text": source["text"],
        "question": as_text(source.get("question")),
        "confirmed": source.get("confirmed") is True,
        "similarity": rounded(source.get("similarity"), digits=2),
    }


def share_most_words(one: str, other: str) -> bool:
    fewer, more = sorted((set(one.split()), set(other.split())), key=len)
    return len(fewer & more) > len(fewer) / 2


def sources_of(reply: Row) -> Sequence[Row]:
    return reply.get("sources") or []


def source_key(source: Row) -> tuple[str, str]:
    return as_text(source.get("conversation")), as_text(source.get("id"))


def _is_source(source: object) -> bool:
    if not isinstance(source, Mapping):
        return False
    return isinstance(source.get("text"), str) and _is_number_or_none(source.get("similarity"))


def _is_number_or_none(value: object) -> bool:
    return value is None or (isinstance(value, Real) and not isinstance(value, bool))
