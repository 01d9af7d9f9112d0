"""Replacing speakers' names, in their columns and where the text mentions them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain

from ..core.schema import SYSTEM, Message
from .ordering import Spool

_TOKEN = re.compile(r"\w+|\S")
_ADDRESS_END = re.compile(r"\s*[:,]")
_JOINS = re.compile(r"(\S+) +(?:[\[(]\S+[\])] +)?(?:has (?:joined|left|quit)|entered the room|left the room)")
_RENAMES = re.compile(r"(\S+) is now known as (\S+)")
_HOST = re.compile(r"[\[(][^\s@]{1,64}@\S{1,255}[\])]")
_PARTY = re.compile(r"(?:Joins|Parts|Quits): (\S+)")
_LONGEST_NAME = 12
_FEWEST_DIGITS_IN_AN_ID = 6
# People do take such words as nicks. Replacing every use would wreck the text, so only an address counts.
_COMMON_WORDS = frozenset(
    "a about all also am an and any are as at be but by can do for from get go good has have he hello help here hey hi "  # noqa: SIM905
    "how i if in is it its just know like may me my new no not now of ok on one or out so some test thanks that the "
    "then there they this time to too up us use user was we what when who why will with work yes you your".split()
)


class Pseudonyms:
    """One chat's people as `user1`, `user2` and so on, numbered by first appearance.

    Args:
        messages: The whole chat, with its real names. It is read once, and not kept.
    """

    def __init__(self, messages: Iterable[Message]) -> None:
        self._by_key: dict[str, str] = {}
        # For each conversation, its people's keys and names, in order and without repeats.
        self._people: defaultdict[str | None, dict[tuple[str, str], None]] = defaultdict(dict)
        passers_by: dict[tuple[str, str], None] = {}
        for message in messages:
            conversation = message["conversation"]
            self._people[conversation].update({(message["speaker"], name): None for name in _names_of(message)})
            passers_by.update({(conversation, nick): None for nick in _nicks_in_event(message)})
        self._everyone = _Names()
        for key, name in chain.from_iterable(self._people.values()):
            self._everyone.add(name, self._alias_for(key))
        for conversation, nick in passers_by:
            self._everyone.add(nick, self._everyone.alias_of(nick) or self._alias_for(nick))
            self._people[conversation][nick, nick] = None
        self._people[None] = dict.fromkeys(chain.from_iterable(self._people.values()))
        self._names_in = lru_cache(maxsize=1)(self._find_names_in)

    def message(self, message: Message) -> Message:
        """A copy of one of the chat's messages, with its speaker and the names in its text replaced."""
        text = _HOST.sub("[host]", message["text"]) if message["kind"] == SYSTEM else message["text"]
        speaker = self._by_key.get(message["speaker"], "")
        return {**message, "speaker": speaker, "speaker_name": None, "text": self.text(text, message["conversation"])}

    def text(self, text: str, conversation: str | None = None) -> str:
        """Any text with the names of a conversation's people replaced, or by default those of the whole chat's.

        Args:
            text: It need not come from the chat.
            conversation: The conversation's name.
        """
        present = self._names_in(conversation if conversation in self._people else None)
        return _replace(text, present, self._everyone)

    def speaker(self, key_or_name: str) -> str | None:
        """A person's pseudonym, or None for a stranger."""
        return self._by_key.get(key_or_name) or self._everyone.alias_of(key_or_name) or None

    def _alias_for(self, key: str) -> str:
        return self._by_key.setdefault(key, f"user{len(self._by_key) + 1}")

    def _find_names_in(self, conversation: str | None) -> "_Names":
        return _Names([(name, self.speaker(key) or "") for key, name in self._people[conversation]])


def with_pseudonyms(messages: Iterable[Message]) -> Iterator[Message]:
    """The messages with pseudonyms. They wait in a spool, as a text can name someone who speaks only later."""
    with closing(Spool()) as spool:
        for message in messages:
            spool.append(message)
        positions = range(len(spool))
        yield from map(Pseudonyms(spool.read(positions)).message, spool.read(positions))


class _Names:
    """Names as runs of tokens, so that looking one up costs the same however many there are."""

    def __init__(self, pairs: Sequence[tuple[str, str]] = ()) -> None:
        self.aliases: dict[tuple[str, ...], str] = {}
        self.longest: dict[str, int] = {}
        self.needs_capital: set[str] = set()  # parts of names that may well be words, such as Bo or Brown
        for name, alias in pairs:
            self.add(name, alias)
        # After the whole names, so that "Ana" is Ana where there is also an Ana Lopez.
        for name, alias in pairs:
            first, *others = name.split() or [""]
            if others and first.istitle() and len(first) > 2:
                self.add(first, alias)
        for name, alias in pairs:
            for part in name.split():
                if part.istitle() and part.isalpha() and not self.alias_of(part):
                    self.add(part, alias)
                    self.needs_capital.add(part.casefold())

    def add(self, name: str, alias: str) -> None:
        if tokens := _tokens(name):
            self.aliases.setdefault(tokens, alias)
            self.longest[tokens[0]] = max(self.longest.get(tokens[0], 0), len(tokens))

    def alias_of(self, name: str) -> str:
        return self.aliases.get(_tokens(name), "")

    def match(self, words: list[str], start: int) -> tuple[int, str] | None:
        """The end and the alias of the longest name at `start`."""
        for end in range(min(len(words), start + self.longest.get(words[start], 0)), start, -1):
            if alias := self.aliases.get(tuple(words[start:end])):
                return end, alias
        return None


def _tokens(name: str) -> tuple[str, ...]:
    return tuple(token.casefold() for token in _TOKEN.findall(name)[:_LONGEST_NAME])


def _names_of(message: Message) -> list[str]:
    """What the text may call a message's speaker."""
    speaker = message["speaker"]
    names = [speaker, message["speaker_name"] or ""]
    if matrix_id := re.fullmatch(r"@([^:]+):.+", speaker):
        names.append(matrix_id[1])
    if re.fullmatch(r"\+[\d ()-]{7,}", speaker):
        names.append(re.sub(r"\D", "", speaker))
    return list(filter(None, names))


def _nicks_in_event(message: Message) -> tuple[str, ...]:
    """Who an IRC line says came, went or changed nick."""
    text = message["text"][:300] if message["kind"] == SYSTEM else ""
    event = _JOINS.match(text) or _RENAMES.match(text) or _PARTY.match(text)
    return event.groups() if event else ()


def _is_common(word: str) -> bool:
    is_small_number = word.isdigit() and len(word) < _FEWEST_DIGITS_IN_AN_ID
    return word in _COMMON_WORDS or len(word) == 1 or is_small_number


def _replace(text: str, present: _Names, everyone: _Names) -> str:
    """Replace the names of those in the conversation anywhere, and anyone's name where it is an address."""
    tokens = list(_TOKEN.finditer(text))
    words = [token[0].casefold() for token in tokens]
    pieces, copied_to, index = [], 0, 0
    while index < len(tokens):
        local = present.match(words, index)
        if found := local or everyone.match(words, index):
            end, alias = found
            start, stop = tokens[index].start(), tokens[end - 1].end()
            is_address = text[start - 1 : start] == "@" or (index == 0 and _ADDRESS_END.match(text, stop))
            lacks_capital = words[index] in present.needs_capital and not text[start].isupper()
            is_common = end == index + 1 and (lacks_capital or _is_common(words[index]))
            if is_address or (local and not is_common):
                pieces += [text[copied_to:start], alias]
                copied_to, index = stop, end
                continue
        index += 1
    return "".join(pieces) + text[copied_to:]
