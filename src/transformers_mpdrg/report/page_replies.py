"""Generated replies and their sources, checked and placed under the messages of a thread page."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

from ..chat.pseudonyms import Pseudonyms
from ..core.errors import InputError
from ..core.schema import Message, new_message
from ..parsing.network.labels import Row

logger = logging.getLogger(__name__)

NONE = -1  # No message, as in the page's scripts.
Positions = dict[str, dict[str, int]]  # Where each message is in the chat, by conversation and then by id.
Texts = Mapping[tuple[str, str], str]  # Each message's text, by its conversation and id.

_DIGITS = 3
_NAMES_NOBODY = re.compile(r"bot|user\d+|")  # The default speaker of `mpdrg generate`, a pseudonym, or nothing.
_SAME_CHAT = "Show the replies with the chat they were generated from."


class ReplyError(InputError):
    """A reply that a page cannot show. The message names it by its number, from 1."""


def rounded(value: float | None, digits: int = _DIGITS) -> float | None:
    """A number as short as the page needs it, or None where JSON could not hold it.

    Args:
        value: A probability or a similarity.
        digits: How many decimal places to keep.
    """
    return round(float(value), digits) if value is not None and math.isfinite(value) else None


def check_replies(replies: Iterable[Row]) -> list[Row]:
    """The replies as a list, once each is known to have the shape that `mpdrg generate` writes.

    Args:
        replies: As for `write_thread_page`.
    """
    checked = list(replies)
    for number, reply in enumerate(checked, start=1):
        if not isinstance(reply.get("response"), str) or "addressee_id" not in reply:
            raise ReplyError(f"Reply {number} needs `response` and `addressee_id`, as `mpdrg generate` writes them.")
        probability = reply.get("probability")
        if not _is_number_or_none(probability) or not 0 <= (rounded(probability) or 0) <= 1:
            raise ReplyError(f"Reply {number} has the probability {probability!r}. Use a number from 0 to 1, or null.")
        sources = _sources(reply)
        if not isinstance(sources, list | tuple) or not all(map(_is_source, sources)):
            raise ReplyError(
                f"Reply {number} has `sources` that cannot be read. Give a list of objects with `conversation`, `id`, "
                "`text` and a number as `similarity`."
            )
    return checked


def place_replies(
    replies: Iterable[Row], rows: Sequence[Row], positions: Positions, names: Mapping[str, str]
) -> list[dict[str, object]]:
    """Each reply as the page's scripts read it.

    Args:
        replies: As for `write_thread_page`.
        rows: The chat.
        positions: Where each of its messages is.
        names: What the page calls each speaker.
    """
    replies = check_replies(replies)
    old_name = _old_name(replies, positions)
    if old_name is not None:
        (name,) = positions
        logger.warning(f"The replies are for conversation {old_name!r}, but this one is {name!r}. {_SAME_CHAT}")
        positions = {old_name: positions[name]}
    placed: list[dict[str, object]] = []
    for number, reply in enumerate(replies, start=1):
        speaker = _as_text(reply.get("speaker"))
        placed.append(
            {
                "message": _addressee_position(number, reply, positions),
                "addressed": reply["addressee_id"] is not None,
                "renamed": old_name is not None,
                "speaker": names.get(speaker, speaker),
                "text": reply["response"],
                "probability": rounded(reply.get("probability")),
                "sources": [_place_source(source, rows, positions) for source in _sources(reply)],
            }
        )
    return placed


def hide_names(messages: Sequence[Message], replies: Sequence[Row], title: str) -> tuple[list[Message], list[Row], str]:
    """All that a page shows, with the same pseudonyms throughout. It warns of names that it cannot replace.

    Args:
        messages: The chat, with its real names.
        replies: From `check_replies`.
        title: The page's heading.
    """
    # Whoever a reply speaks as is a person too, even one who wrote nothing in the chat.
    known = {name for message in messages for name in (message["speaker"], message["speaker_name"])}
    speakers = (_as_text(reply.get("speaker")) for reply in replies)
    strangers = [name for name in speakers if name not in known and not _NAMES_NOBODY.fullmatch(name)]
    pseudonyms = Pseudonyms([*messages, *(new_message("replies", "", name, "") for name in strangers)])

    hidden = [pseudonyms.message(message) for message in messages]
    texts = {(message["conversation"], message["id"]): message["text"] for message in hidden}
    hidden_replies = [_hide_in_reply(reply, pseudonyms, texts) for reply in replies]
    if any("id" not in source for reply in hidden_replies for source in _sources(reply)):
        logger.warning(
            "Some sources are not in this chat, and only this chat's names can be replaced in them. "
            "To replace all, view the memory's chat with this one, or pass --pseudonyms to `index` and `generate` too."
        )
    return hidden, hidden_replies, pseudonyms.text(title)


def _hide_in_reply(reply: Row, pseudonyms: Pseudonyms, texts: Texts) -> Row:
    speaker = _as_text(reply.get("speaker"))
    return {
        **reply,
        "conversation": pseudonyms.conversation(_as_text(reply.get("conversation"))),
        "addressee_id": reply["addressee_id"] and pseudonyms.id("", _as_text(reply["addressee_id"])),
        "speaker": pseudonyms.speaker(speaker) or speaker,
        "response": pseudonyms.text(reply["response"]),
        "sources": [_hide_in_source(source, pseudonyms, texts) for source in _sources(reply)],
    }


def _hide_in_source(source: Row, pseudonyms: Pseudonyms, texts: Texts) -> Row:
    """A source from another chat loses its conversation and id, which may name people whom this chat does not know."""
    conversation, id = _source_key(source)
    text = pseudonyms.text(source["text"], conversation)
    conversation, id = pseudonyms.conversation(conversation), pseudonyms.id(conversation, id)
    is_held = _share_most_words(text, texts.get((conversation, id), ""))
    hidden = {name: source.get(name) for name in ("similarity", "confirmed")}
    hidden |= {name: pseudonyms.text(_as_text(source.get(name))) for name in ("text", "question")}
    return {**hidden, "conversation": conversation, "id": id} if is_held else hidden


def _old_name(replies: Sequence[Row], positions: Positions) -> str | None:
    """The other name that all replies give a lone conversation. It is named after its file, which may be renamed."""
    named = {_as_text(reply.get("conversation")) for reply in replies} - {""}
    return named.pop() if len(named) == len(positions) == 1 and named != positions.keys() else None


def _addressee_position(number: int, reply: Row, positions: Positions) -> int:
    conversation, addressee = _as_text(reply.get("conversation")), reply["addressee_id"]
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
    conversation, id = _source_key(source)
    position = positions.get(conversation, {}).get(id, NONE)
    # A memory may hold another chat with the same names and ids.
    if position != NONE and not _share_most_words(source["text"], rows[position]["text"]):
        position = NONE
    return {
        "message": position,
        "conversation": conversation,
        "id": id,
        "text": source["text"],
        "question": _as_text(source.get("question")),
        "confirmed": source.get("confirmed") is True,
        "similarity": rounded(source.get("similarity"), digits=2),
    }


def _share_most_words(one: str, other: str) -> bool:
    fewer, more = sorted((set(one.split()), set(other.split())), key=len)
    return len(fewer & more) > len(fewer) / 2


def _sources(reply: Row) -> Sequence[Row]:
    return reply.get("sources") or []


def _source_key(source: Row) -> tuple[str, str]:
    return _as_text(source.get("conversation")), _as_text(source.get("id"))


def _is_source(source: object) -> bool:
    if not isinstance(source, Mapping):
        return False
    return isinstance(source.get("text"), str) and _is_number_or_none(source.get("similarity"))


def _is_number_or_none(value: object) -> bool:
    return value is None or (isinstance(value, Real) and not isinstance(value, bool))


def _as_text(value: object) -> str:
    return "" if value is None else str(value)
