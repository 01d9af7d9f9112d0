"""What a thread page must not pass on: private conversations, the words of people who opted out, and names."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import cast

from ..chat.pseudonyms import Pseudonyms
from ..chat.readers.common.fields import as_text
from ..core.schema import Message, names_of, new_message
from ..parsing.network.labels import Row
from .page_replies import share_most_words, source_key, sources_of

logger = logging.getLogger(__name__)

Texts = Mapping[tuple[str, str], str]  # Each message's text, by its conversation and id.

_NAMES_NOBODY = re.compile(r"bot|user\d+|")  # The default speaker of `mpdrg generate`, a pseudonym, or nothing.


def replies_to_show(replies: Sequence[Row], rows: Sequence[Row], is_private: Mapping[str, bool]) -> list[Row]:
    """The replies but for those in a conversation that the page leaves out, or that draw on a private one.

    `is_private` has every conversation of the input, and `rows` only those that the page shows.
    """
    left_out = is_private.keys() - {row["conversation"] for row in rows}
    secret = {conversation for conversation in left_out if is_private[conversation]}
    kept = [
        reply
        for reply in replies
        if as_text(reply.get("conversation")) not in left_out
        and not any(source_key(source)[0] in secret for source in sources_of(reply))
    ]
    if len(kept) < len(replies):
        logger.warning(f"Generated replies left out with their conversations: {len(replies) - len(kept):,}.")
    return kept


def hide_names(rows: Sequence[Row], replies: Sequence[Row], title: str) -> tuple[list[Row], list[Row], str]:
    """All that a page shows, with the same pseudonyms throughout. It leaves out a reply that draws on another chat."""
    messages = cast(Sequence[Message], rows)
    # Whoever a reply speaks as is a person too, even one who wrote nothing in the chat.
    known = {name for message in messages for name in names_of(message)}
    speakers = (as_text(reply.get("speaker")) for reply in replies)
    strangers = [name for name in speakers if name not in known and not _NAMES_NOBODY.fullmatch(name)]
    pseudonyms = Pseudonyms([*messages, *(new_message("replies", "", name, "") for name in strangers)])

    hidden: list[Row] = [pseudonyms.message(message) for message in messages]
    texts = {(message["conversation"], message["id"]): message["text"] for message in hidden}
    hidden_replies = [_hide_in_reply(reply, pseudonyms) for reply in replies]
    kept = [reply for reply in hidden_replies if all(_is_held(source, texts) for source in sources_of(reply))]
    if len(kept) < len(replies):
        logger.warning(
            f"Generated replies left out for drawing on a chat whose names are unknown: {len(replies) - len(kept):,}. "
            "To show them, view the memory's chat together with this one."
        )
    return hidden, kept, pseudonyms.text(title)


def _hide_in_reply(reply: Row, pseudonyms: Pseudonyms) -> Row:
    speaker = as_text(reply.get("speaker"))
    return {
        **reply,
        "conversation": pseudonyms.label(as_text(reply.get("conversation"))),
        "addressee_id": reply["addressee_id"] and pseudonyms.label(as_text(reply["addressee_id"])),
        "speaker": pseudonyms.speaker(speaker) or speaker,
        "response": pseudonyms.text(reply["response"]),
        "sources": [_hide_in_source(source, pseudonyms) for source in sources_of(reply)],
    }


def _hide_in_source(source: Row, pseudonyms: Pseudonyms) -> Row:
    conversation, id = source_key(source)
    hidden = {name: source.get(name) for name in ("similarity", "confirmed")}
    hidden |= {name: pseudonyms.text(as_text(source.get(name))) for name in ("text", "question")}
    return {**hidden, "conversation": pseudonyms.label(conversation), "id": pseudonyms.label(id)}


def _is_held(source: Row, texts: Texts) -> bool:
    """Whether a source is one of the chat's messages. Another chat may have the same ids."""
    return share_most_words(source["text"], texts.get(source_key(source), ""))
