"""Simple rules that link a chat with no parser."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from ..core.mentions import Roster
from ..core.schema import known_thread
from ..parsing.network.labels import Row, is_system, without_labels
from ..parsing.network.structure import Ranking, system_ranking
from ..parsing.network.text import remember
from .links import ThreadNamer

_REMEMBERED = 100_000
_SURE_OF_THE_PARENT = np.array([0, -np.inf], np.float32)


def rank_by_rule(messages: Iterable[Row], rule: str) -> Iterator[Ranking]:
    """One option for each message, within its known thread. System lines are skipped.

    `previous` answers the message before. `mention` answers the last message of the first person named, else the
    message before.
    """
    for _, conversation in groupby(messages, lambda message: message.get("conversation")):
        roster = Roster()
        latest: dict[tuple[str | None, str | None], str] = {}  # by known thread, and by speaker or None for anyone
        for message in conversation:
            parents = []
            if not is_system(message):
                thread, speaker = known_thread(message), message["speaker"]
                mentions = roster.mentioned(message["text"] or "") if rule == "mention" else []
                people = [*(mention.speaker for mention in mentions if mention.speaker != speaker), None]
                parents = [latest[thread, person] for person in people if (thread, person) in latest][:1]
                roster.hear(message)
                for person in (None, speaker):
                    remember(latest, (thread, person), message["id"], _REMEMBERED)
            yield Ranking(parents, _SURE_OF_THE_PARENT) if parents else system_ranking()


def silence_links(messages: Iterable[Row], seconds: float = 3600) -> Iterator[Row]:
    """The rule to beat in a slow chat: answer the message before, or start a thread after so many silent `seconds`."""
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
            yield {**row, "thread": threads.name(row)}
