"""Gathers a stream of linked messages into trees of replies."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from ..core.errors import InputError
from ..core.mentions import Roster
from ..core.schema import GIVEN, PARSED_THREAD, known_thread
from ..parsing.network.labels import Row, is_system

# A thread is complete once this many messages have passed without a reply to it. That bounds the memory in use.
IDLE_MESSAGES = 20_000


@dataclass(eq=False)
class Post:
    """A message in its thread."""

    message: Row
    position: int  # among the messages of the stream, from 0
    text: str  # without the names that it opens with
    parent: "Post | None" = field(default=None, repr=False)  # None where it starts the thread, or is an orphan
    is_orphan: bool = False  # it answers something that is not in the stream, or that the parser was unsure of

    @property
    def speaker(self) -> str:
        """The key of the person who wrote it."""
        return self.message["speaker"]

    @property
    def link_confidence(self) -> float:
        """How sure the parser was of its link. A given link has 1."""
        return _link_confidence(self.message)

    @property
    def is_link_predicted(self) -> bool:
        """Whether a parser chose its parent."""
        return self.message.get("reply_source") not in (None, GIVEN)

    @property
    def names_somebody(self) -> bool:
        """Whether it opens with a name."""
        return self.text != self.message["text"]

    @property
    def is_excluded(self) -> bool:
        """Whether its writer has opted out. It still counts as a reply, but nothing of it may be passed on."""
        return bool(self.message.get("excluded"))

    @property
    def is_usable(self) -> bool:
        """Whether it has text that may be passed on, unlike a deleted message or a picture."""
        return bool(self.text.strip()) and self.message.get("is_target") is not False and not self.is_excluded


@dataclass(eq=False)
class Thread:
    """The posts of one thread, oldest first. Its `name` is that of the message table's `thread` column."""

    name: str
    posts: list[Post] = field(default_factory=list)


def find_threads(messages: Iterable[Row], min_confidence: float = 0.0) -> Iterator[Thread]:
    """Stream the threads of a linked chat, without system lines or predicted links below `min_confidence`."""
    check_confidence(min_confidence)
    spoken = ((position, message) for position, message in enumerate(messages) if not is_system(message))
    for _, conversation in groupby(spoken, lambda pair: pair[1].get("conversation")):
        forest = _Forest(min_confidence)
        for count, (position, message) in enumerate(conversation, start=1):
            forest.add(position, message)
            if count % IDLE_MESSAGES == 0:
                yield from forest.pop_threads(idle_since=position - IDLE_MESSAGES)
        yield from forest.threads.values()


def check_confidence(min_confidence: float) -> None:
    """Refuse a threshold on links that is no probability."""
    if not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence is {min_confidence}. Give a probability from 0 to 1.")


def _link_confidence(message: Row) -> float:
    confidence = message.get("reply_confidence")
    return 1.0 if confidence is None else confidence


class _Forest:
    """The threads of one conversation that may still get a reply."""

    def __init__(self, min_confidence: float) -> None:
        self.threads: dict[str, Thread] = {}
        self._min_confidence = min_confidence
        self._by_id: dict[str, tuple[Post, Thread]] = {}
        self._roster = Roster()

    def add(self, position: int, message: Row) -> None:
        post = Post(message, position, self._roster.strip_address(message["text"] or ""))
        self._roster.hear(message)

        links = message.get("reply_to") or []
        is_sure = _link_confidence(message) >= self._min_confidence
        name = known_thread(message)
        if links and is_sure and links[-1] in self._by_id:
            post.parent, parents_thread = self._by_id[links[-1]]
            name = name or parents_thread.name
        name = name or f"{PARSED_THREAD}{message['id']}"

        thread = self.threads.setdefault(name, Thread(name))
        if thread.posts and not links:
            post.parent = thread.posts[-1]  # the platform put it in this thread, so it starts none
        post.is_orphan = bool(links) and post.parent is None
        thread.posts.append(post)
        self._by_id[message["id"]] = (post, thread)

    def pop_threads(self, idle_since: int) -> list[Thread]:
        idle = [thread for thread in self.threads.values() if thread.posts[-1].position <= idle_since]
        for thread in idle:
            del self.threads[thread.name]
            for post in thread.posts:
                self._by_id.pop(post.message["id"], None)
        return idle
