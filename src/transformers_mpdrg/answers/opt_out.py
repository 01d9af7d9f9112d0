"""Keeps the words of people who opted out from being passed on, in their own messages and where others quote them."""

import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache

from ..chat.ordering import Spool
from ..core.errors import InputError
from ..core.schema import names_of
from ..parsing.network.labels import Row, is_system
from .quotations import Quotations, digest

Speakers = str | Iterable[str]

_CHOICES_SHOWN = 5


def comparable(name: object) -> str:
    """A name as people type it, without regard to letter case, spacing, Unicode's forms or a leading `@`."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).removeprefix("@").casefold()


@lru_cache(maxsize=10_000)
def name_digest(name: str) -> int:
    """What a memory keeps of a name that it must know again, and may not hold."""
    return digest(comparable(name))


class OptOuts:
    """The people to leave out. Call `study` on a chat, then `check_names`, and then `mark` on each message.

    `speakers` are names as a user typed them. `people` and `lines` are the digests that a memory holds.
    """

    def __init__(self, speakers: Speakers = (), people: Iterable[int] = (), lines: Iterable[int] = ()) -> None:
        self.people = set(people)
        typed = map(comparable, [speakers] if isinstance(speakers, str) else speakers)
        self.unmatched = {name_digest(name): name for name in typed if name_digest(name) not in self.people}
        self.people.update(self.unmatched)
        self.quotations = Quotations(lines)
        self._others: set[str] = set()
        self._their_messages: set[tuple[object, str]] = set()

    def __bool__(self) -> bool:
        return bool(self.people)

    def meet(self, key: int, names: Iterable[tuple[int, str | None]]) -> None:
        """Note somebody who wrote: the digest of their key, and each of their names with its digest."""
        for name_key, name in names:
            if name_key in self.people:
                self.unmatched.pop(name_key, None)
                self.people.add(key)  # so that a new display name brings nobody back
            elif name and self.unmatched:
                self._others.add(name)

    def study(self, read: Callable[[], Iterable[Row]]) -> None:
        """Find who is meant, and then all that they wrote. `read` gives the chat, and is called twice."""
        if not self:
            return
        for message in read():
            self.meet(name_digest(message["speaker"]), [(name_digest(name), name) for name in names_of(message)])
        for message in filter(self.covers, read()):
            self.learn(message)

    def learn(self, message: Row) -> None:
        """Note a message of theirs, to know quotations of it."""
        self.quotations.add(message.get("text") or "", names_of(message))
        self._their_messages.add((message.get("conversation"), message["id"]))

    def covers(self, message: Row) -> bool:
        """Whether a message's writer opted out."""
        return name_digest(message["speaker"]) in self.people

    def check_names(self, *, warn: bool = True) -> None:
        """Refuse a name that is only part of a writer's, and warn of a stranger's. Either could leave somebody in."""
        for name in sorted(self.unmatched.values()):
            if meant := sorted(other for other in self._others if f" {name} " in f" {comparable(other)} "):
                choices = " or ".join(map(repr, meant[:_CHOICES_SHOWN]))
                raise InputError(
                    f"Nobody called {name!r} wrote in this chat. To exclude {choices}, give the whole name."
                )
            if warn:
                warnings.warn(f"Nobody called {name!r} wrote in this chat. Check the name to exclude.", stacklevel=2)

    def mark(self, message: Row) -> Row:
        """A message of theirs with `excluded`, or another's without its quotations of them, and then `is_redacted`.

        Their own text stays, as the parser needs it to link the others. `withhold` removes it too.
        """
        if not self:
            return message
        if self.covers(message):
            return {**message, "excluded": True}
        parents = {(message.get("conversation"), parent) for parent in message.get("reply_to") or ()}
        written = message.get("text") or ""
        answers_them = not parents.isdisjoint(self._their_messages)
        may_be_forward = message.get("is_target") is False and not is_system(message)
        text = self.quotations.remove_from(written, answers_them=answers_them, may_be_forward=may_be_forward)
        if text == written:
            return message
        named = [person for person in message.get("named_people") or () if person["name"] in text]
        return {**message, "text": text, "named_people": named or None, "is_redacted": True}

    def withhold(self, message: Row) -> Row:
        """A message with none of their words. Their own is left empty, so that links to it still hold."""
        marked = self.mark(message)
        return {**marked, "text": "", "named_people": None} if marked.get("excluded") else marked


def with_opt_outs(messages: Iterable[Row], opt_outs: OptOuts, *, warn: bool = True) -> Iterator[Row]:
    """Stream a chat as `OptOuts.mark` leaves it. It waits in a spool, so a wrong name is refused before any row."""
    if not opt_outs:
        yield from messages
        return
    with closing(Spool[Row]()) as spool:
        for message in messages:
            spool.append(message)
        opt_outs.study(spool.read)
        opt_outs.check_names(warn=warn)
        yield from map(opt_outs.mark, spool.read())


def leave_out(messages: Iterable[Row], speakers: Speakers, replies: Sequence[Row] = ()) -> tuple[list[Row], list[Row]]:
    """A chat with its real names as `OptOuts.withhold` leaves it, and the generated replies that repeat nobody."""
    rows, opt_outs = list(messages), OptOuts(speakers)
    opt_outs.study(lambda: rows)
    opt_outs.check_names()

    def repeats_them(reply: Row) -> bool:
        sources = reply.get("sources") or ()
        texts = [reply["response"], *(source.get(key) or "" for source in sources for key in ("text", "question"))]
        return any(opt_outs.quotations.is_theirs(line) for text in texts for line in text.split("\n"))

    return list(map(opt_outs.withhold, rows)), [reply for reply in replies if not repeats_them(reply)]
