"""Linking a chat by the parser, or by simple rules that need no model."""

from collections.abc import Iterable, Iterator
from itertools import groupby, tee
from typing import cast

from ..core.errors import InputError
from ..core.mentions import Roster
from ..core.schema import Message, known_thread
from .network.labels import Row, given_parents, is_system, without_labels
from .network.links import ThreadNamer, link_messages
from .network.structure import StructureModel
from .network.text import remember
from .parallel import rank_in_parallel

RULES = ("previous", "mention")
METHODS = ("parser", *RULES)
_REMEMBERED = 100_000


def rule_links(messages: Iterable[Row], rule: str) -> Iterator[Message]:
    """Link by a rule, keeping given links and staying within known threads. A rule has no confidence.

    `previous` answers the message before. `mention` answers the last message of the first person named, else the
    message before. System lines start their own thread and are skipped.

    Args:
        messages: The chat, in order.
        rule: One of RULES.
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


def silence_links(messages: Iterable[Row], seconds: float = 3600) -> Iterator[Message]:
    """The rule to beat in a slow chat: answer the message before, or start a thread after a silence.

    Args:
        messages: The chat, in order. Its links and threads are not read.
        seconds: The longest silence within a thread.
    """
    for _, conversation in groupby(messages, lambda message: message.get("conversation")):
        threads = ThreadNamer()
        previous: Row | None = None
        for message in conversation:
            parents = []
            if not is_system(message):
                if previous and (message.get("time") or 0) - (previous.get("time") or 0) <= seconds:
                    parents = [previous["id"]]
                previous = message
            row = {**without_labels(message), "reply_to": parents, "reply_source": "silence"}
            yield cast(Message, {**row, "thread": threads.name(row)})


def first_labels(
    messages: Iterable[Row], method: str = "parser", structure: StructureModel | None = None
) -> Iterator[Message]:
    """Fill in the messages whose `reply_to` is None. The others pass unchanged.

    Args:
        messages: The chat, in order.
        method: One of METHODS.
        structure: A parser to use in place of the shipped one.
    """
    if method not in METHODS:
        raise InputError(f"There is no way {method!r} to make first labels. Choose from {', '.join(METHODS)}.")
    originals, copies = tee(messages)
    linked = parser_links(copies, structure or StructureModel.from_pretrained()) if method == "parser" else None
    pairs = zip(originals, linked or rule_links(copies, method), strict=True)
    return (row if original.get("reply_to") is None else cast(Message, original) for original, row in pairs)


def parser_links(messages: Iterable[Row], structure: StructureModel, workers: int = 1) -> Iterator[Message]:
    """Link by a structural model, keeping given links.

    Args:
        messages: The chat, in order.
        structure: The model.
        workers: How many processes share a long chat. The result is the same for any number.
    """
    originals, copies = tee(messages)
    rankings = rank_in_parallel(structure, copies, workers)
    return cast(Iterator[Message], link_messages(zip(originals, rankings, strict=True)))
