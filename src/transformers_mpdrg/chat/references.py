"""Finding the message that a correction means, in an export that may have shifted, or under pseudonyms."""

from collections.abc import Hashable, Iterable
from itertools import islice
from typing import NamedTuple

from ..core.schema import Message, names_of
from .ordering import Spool
from .pseudonyms import PSEUDONYM, Pseudonyms

# A log with no dates counts from its own first midnight, so only the clock is the same in another export.
_UNDATED_BELOW = 10**8
_CLOCK_SECONDS = 12 * 3600


class Reference(NamedTuple):
    """What a correction says about a message. None is for what it does not say."""

    conversation: str
    id: str
    speaker: str | None = None
    text: str | None = None
    time: float | None = None

    @property
    def is_bare(self) -> bool:
        """Whether there is only the id to go by."""
        return self.speaker is None and self.text is None and self.time is None


class Finder:
    """Looks up the given references, and no others, in a whole cleaned chat."""

    def __init__(self, references: Iterable[Reference], chat: Spool[Message]) -> None:
        # By id and by content: each message as a page may have shown it, with the message itself.
        self._candidates: dict[Hashable, list[tuple[Message, Message]]] = {}
        may_be_pseudonymous = False
        for conversation, id, speaker, text, time in references:
            self._candidates[_id_key(conversation, id)] = []
            self._candidates[_content_key(conversation, text, time)] = []
            may_be_pseudonymous |= PSEUDONYM.search(f"{conversation} {id} {speaker} {text}") is not None
        pseudonyms = Pseudonyms(chat.read()) if may_be_pseudonymous else None
        for message in chat.read():
            self._note(message, message)
            if pseudonyms:
                self._note(pseudonyms.message(message), message)

    def find(self, reference: Reference) -> list[Message]:
        """The messages that the reference may mean: one, if all is well. Its id counts first, and then its content."""
        conversation, id, _, text, time = reference
        with_id = [pair for pair in self._candidates[_id_key(conversation, id)] if _may_be(reference, pair[0])]
        with_content = self._candidates[_content_key(conversation, text, time)]
        choices = (
            (real for _, real in with_id if (real["conversation"], real["id"]) == (conversation, id)),
            (real for shown, real in with_id if (shown["conversation"], shown["id"]) != _place(real)),
            (real for shown, real in with_content if _is_by(shown, reference.speaker)),
        )
        for choice in choices:
            # Each message comes at most twice, so three show whether there are several.
            if found := {_place(message): message for message in islice(choice, 3)}:
                return list(found.values())
        return []

    def _note(self, shown: Message, real: Message) -> None:
        conversation, text = shown["conversation"], shown["text"]
        keys = {_content_key(conversation, text, shown["time"]), _content_key(conversation, text, None)}
        if shown["time"] is not None:
            keys.add(_content_key(conversation, None, shown["time"]))  # A page leaves out a text that was withheld.
        for key in (_id_key(conversation, shown["id"]), *keys):
            if key in self._candidates:
                self._candidates[key].append((shown, real))


def _may_be(reference: Reference, message: Message) -> bool:
    """Whether the message that has the reference's id is the one described."""
    has_speaker = _is_by(message, reference.speaker)
    has_text = reference.text is None or _plain(reference.text) == _plain(message["text"])
    has_time = reference.time is None or _second(reference.time) == _second(message["time"])
    if message["id_is_position"]:
        return has_speaker and has_text and has_time
    # An id of the platform's own outlasts an edit and a change of name.
    return has_text or (has_speaker and has_time and reference.time is not None)


def _is_by(message: Message, speaker: str | None) -> bool:
    return not speaker or _plain(speaker).casefold() in {_plain(name).casefold() for name in names_of(message)}


def _place(message: Message) -> tuple[str, str]:
    return message["conversation"], message["id"]


def _id_key(conversation: str, id: str) -> Hashable:
    return _plain(conversation), _plain(id)


def _content_key(conversation: str, text: str | None, time: float | None) -> Hashable:
    return _plain(conversation), text and _plain(text), _second(time)


def _plain(text: str) -> str:
    """Without the pseudonyms' numbers, which differ from one export to the next."""
    return PSEUDONYM.sub("user", text.strip())


def _second(time: float | None) -> int | None:
    if time is None:
        return None
    return int(time) % _CLOCK_SECONDS if time < _UNDATED_BELOW else int(time)
