"""First labels: the parser's, or those of two rules that need no model."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, tee
from typing import Any, cast

from ..core.errors import InputError
from ..core.mentions import Roster
from ..core.schema import Message
from .network.labels import given_parents, is_system, known_thread
from .network.links import ThreadNamer, link_messages
from .network.structure import StructureModel
from .network.text import remember

RULES = ("previous", "mention")
METHODS = ("parser", *RULES)
_REMEMBERED = 100_000


def rule_links(messages: Iterable[Mapping[str, Any]], rule: str) -> Iterator[Message]:
    """Link by a rule, keeping given links and staying within known threads. A rule has no confidence.

    `previous` answers the message before. `mention` answers the last message of the first person named, else the
    message before. System lines start their own thread and are skipped.
    """
    if rule not in RULES:
        raise InputError(f"There is no rule {rule!r}. Choose from {', '.join(RULES)}.")
    for _, conversation in groupby(messages, lambda message: message.get("conversation")):
        roster, threads = Roster(), ThreadNamer()
        latest: dict[tuple[str | None, str | None], str] = {}  # by known thread, and by speaker or None for anyone
        for message in conversation:
            row, parents = dict(message), []
            if not is_system(message):
                thread, speaker = known_thread(message), message["speaker"]
                mentions = roster.mentioned(message["text"] or "") if rule == "mention" else []
                people = [*(mention.speaker for mention in mentions if mention.speaker != speaker), None]
                parents = [latest[thread, person] for person in people if (thread, person) in latest][:1]
                roster.add(speaker, message.get("speaker_name"))
                for person in (None, speaker):
                    remember(latest, (thread, person), message["id"], _REMEMBERED)
            if given_parents(message) is None:
                row.update(reply_to=parents, reply_source=rule, reply_confidence=None)
            row["thread"] = threads.name(row)
            yield cast(Message, row)


def first_labels(
    messages: Iterable[Mapping[str, Any]], method: str = "parser", structure: StructureModel | None = None
) -> Iterator[Message]:
    """Fill in the messages whose `reply_to` is None; others pass unchanged. `structure` replaces the shipped one."""
    if method not in METHODS:
        raise InputError(f"There is no way {method!r} to make first labels. Choose from {', '.join(METHODS)}.")
    originals, copies = tee(messages)
    linked = parser_links(copies, structure or StructureModel.from_pretrained()) if method == "parser" else None
    pairs = zip(originals, linked or rule_links(copies, method), strict=True)
    return (row if original.get("reply_to") is None else cast(Message, original) for original, row in pairs)


def parser_links(messages: Iterable[Mapping[str, Any]], structure: StructureModel) -> Iterator[Message]:
    """Link by a structural model, keeping given links."""
    originals, copies = tee(messages)
    return cast(Iterator[Message], link_messages(zip(originals, structure.rank(copies), strict=True)))
