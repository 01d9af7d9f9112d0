"""Replacing speakers' names, in their columns and where the text mentions them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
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
# People do take such words as nicks. Replacing every use would wreck the text, so only an address counts.
_COMMON_WORDS = frozenset(
    "a about all also am an and any are as at be but by can do for from get go good has have he hello help here hey hi "  # noqa: SIM905
    "how i if in is it its just know like may me my new no not now of ok on one or out so some test thanks that the "
    "then there they this time to too up us use user was we what when who why will with work yes you your".split()
)


def with_pseudonyms(messages: Iterable[Message]) -> Iterator[Message]:
    """The messages with speakers as `user1`, `user2` and so on, numbered by first appearance in the whole input."""
    aliases: dict[str, str] = {}
    everyone = _Names()
    # For each conversation, its people's keys and names, in order and without repeats.
    speakers: defaultdict[str, dict[tuple[str, str], None]] = defaultdict(dict)
    passers_by: defaultdict[str, dict[str, None]] = defaultdict(dict)
    with closing(Spool()) as spool:
        for message in messages:
            speakers[message["conversation"]].update(dict.fromkeys((message["speaker"], n) for n in _names_of(message)))
            if nicks := _nicks_in_event(message):
                passers_by[message["conversation"]].update(dict.fromkeys(nicks))
            spool.append(message)
        for key, name in chain.from_iterable(speakers.values()):
            everyone.add(name, aliases.setdefault(key, f"user{len(aliases) + 1}"))
        for nick in chain.from_iterable(passers_by.values()):
            if not everyone.alias_of(nick):
                everyone.add(nick, aliases.setdefault(nick, f"user{len(aliases) + 1}"))
        current, present = None, _Names()
        for message in spool.read(range(len(spool))):
            if message["conversation"] != current:
                current = message["conversation"]
                people = [(name, aliases[key]) for key, name in speakers[current]]
                present = _Names(people + [(nick, everyone.alias_of(nick)) for nick in passers_by.get(current, ())])
            text = _HOST.sub("[host]", message["text"]) if message["kind"] == SYSTEM else message["text"]
            message["text"] = _replace(text, present, everyone)
            message["speaker"], message["speaker_name"] = aliases.get(message["speaker"], ""), None
            yield message


class _Names:
    """Names as runs of tokens, so that looking one up costs the same however many there are."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self.aliases: dict[tuple[str, ...], str] = {}
        self.longest: dict[str, int] = {}
        self.needs_capital: set[str] = set()  # parts of names that may well be words, such as Bo or Brown
        pairs = list(pairs)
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
            word = words[index]
            is_common = end == index + 1 and (
                word in _COMMON_WORDS or len(word) == 1 or (word.isdigit() and len(word) < 6)
            )
            is_common |= end == index + 1 and word in present.needs_capital and not text[start].isupper()
            if is_address or (local and not is_common):
                pieces += [text[copied_to:start], alias]
                copied_to, index = stop, end
                continue
        index += 1
    return "".join(pieces) + text[copied_to:]
