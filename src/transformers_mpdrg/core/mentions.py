"""Finding the names of a conversation's speakers in a message."""

import re
from itertools import islice
from typing import NamedTuple

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul run on without spaces, so each character counts as a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Accents and Indic vowel signs belong to their word, although `\w` leaves them out.
MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"
_NICK_PUNCTUATION = "_-[]\\`^{}|"
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{MARKS}{re.escape(_NICK_PUNCTUATION)}])+")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_AFTER_ADDRESS = re.compile(r"(?:さん|くん|ちゃん|様|님|씨)?\s*(?:[:：](?![)(/]|[DPp]\b)|[,，、،;>]|-+(?=\s))+")
_BETWEEN_ADDRESSES = re.compile(r"[\s<@＠\u2068\u2069]*|\s*(?:and|[&+/])\s*[@＠]?")
_NOT_A_PLAIN_WORD = re.compile(r"[\d_\[\]\\`^{}|]|[a-z][A-Z]")
# Words that open a sentence before a comma or a colon, and words too common to be a name without one.
_OPENERS = frozenset(
    """actually again ah alright also anyone anyway aha bien bon bueno but cool damn done edit error example fine first
    good great guys ha haha hello here hey hi hm hmm hola however ja lol look man maybe nah nein next nice no non nope
    note now oh ok okay oui please problem ps question right see si so sorry still sure thanks then true ugh um update
    wait warning well what why wow yay yea yeah yep yes""".split()  # noqa: SIM905
)
_COMMON = _OPENERS | frozenset(
    """about all and any are back bad been bill can could did does dont for from get got guest had has have help her
    him his home how its just know like make mark may more need new not one only our out people root run same say she
    should some someone something test than that the them there they thing think this time too try use user want was
    way were when where which who will with work would you your""".split()  # noqa: SIM905
)
_SHORTENED_AMONG = 100


class Mention(NamedTuple):
    """A speaker's name at `text[start:end]`, any `@` included. A leading one is part of the opening address."""

    speaker: str
    start: int
    end: int
    leading: bool


class _Alias(NamedTuple):
    speaker: str
    spelling: str
    offset: int  # of its first word


class Roster:
    """The `capacity` speakers heard most recently in one conversation, and the ways to name them."""

    def __init__(self, capacity: int = 1000) -> None:
        self._capacity = capacity
        self._names: dict[str, tuple[str, ...]] = {}  # oldest speaker first
        self._aliases: dict[str, list[_Alias]] = {}  # by first word
        self._last_heard: dict[str, int] = {}
        self._clock = 0

    def add(self, speaker: str, speaker_name: str | None = None) -> None:
        """Note that `speaker` has spoken. A name that several people share means the one heard last."""
        if not speaker:
            return
        known = self._names.pop(speaker, ())
        names = tuple(name.strip().casefold() for name in (speaker, speaker_name) if name)
        if not set(names) <= set(known):
            self._unindex(speaker, known)
            known = names
            for word, alias in _aliases(speaker, known):
                self._aliases.setdefault(word, []).append(alias)
        self._names[speaker] = known
        self._clock += 1
        self._last_heard[speaker] = self._clock
        if len(self._names) > self._capacity:
            oldest = next(iter(self._names))
            self._unindex(oldest, self._names.pop(oldest))
            del self._last_heard[oldest]

    def mentioned(self, text: str) -> list[Mention]:
        """The speakers named in `text`, from left to right."""
        found: list[Mention] = []
        address_end = 0
        opening = True
        for word in _WORD.finditer(text):
            start = word.start()
            folded = word[0].casefold()
            if found and (start < found[-1].end or folded == "and"):
                continue
            before = text[start - 1] if start else " "
            glued = start > 1 and text[start - 2].isascii() and text[start - 2].isalnum()
            tagged = before in "@＠\u2068" and not glued
            first = opening and _BETWEEN_ADDRESSES.fullmatch(text, address_end, start) is not None
            if not first:
                opening = False
                in_path_or_email = before in "/@" and not tagged or before == "." and glued
                if in_path_or_email or not (tagged or folded in self._aliases or not folded.isalpha()):
                    continue
            mention = self._read(text, word, tagged, first)
            if mention:
                found.append(mention)
            if first:
                opening = bool(mention and mention.leading)
                address_end = _end_of_address(text, mention) if mention else 0
        return found

    def strip_address(self, text: str) -> str:
        """`text` without the names it opens with, and their punctuation."""
        return without_address(text, self.mentioned(text))

    def _read(self, text: str, word: re.Match[str], tagged: bool, first: bool) -> Mention | None:
        """The mention that begins at `word`. The less a name stands out, the more punctuation it needs."""
        match = self._whole_name(text, word)
        speaker, start, end = match or (None, *word.span())
        written = text[start:end]
        folded = written.casefold()
        punctuation = _AFTER_ADDRESS.match(text, end) if first else None
        colon = punctuation is not None and punctuation[0][-1] in ":："
        if not any(map(str.isalpha, folded)) and not (tagged and match and len(folded) > 4):
            return None
        if speaker is None:
            if not (tagged or punctuation) or folded in _COMMON or len(folded) < (3 if tagged or colon else 4):
                return None
            speaker = self._shortened(folded, longest=len(folded) * (10 if tagged or colon else 2))
            if speaker is None:
                return None
        elif not (tagged or colon):
            shortest = 2 if punctuation or not folded.isascii() else 3
            if folded in (_OPENERS if punctuation else _COMMON) or len(folded) < shortest:
                return None
        stands_out = tagged or punctuation is not None or _NOT_A_PLAIN_WORD.search(written) is not None
        if start and text[start - 1] in "@＠":
            start -= 1
        return Mention(speaker, start, end, first and stands_out and not text.startswith(("'s", "’s"), end))

    def _whole_name(self, text: str, word: re.Match[str]) -> tuple[str, int, int] | None:
        folded = word[0].casefold()
        best = None
        for alias in self._aliases.get(folded) or self._aliases.get(folded.strip(_NICK_PUNCTUATION)) or []:
            start, end = word.span()
            if alias.spelling not in (folded, folded.strip(_NICK_PUNCTUATION)):
                start -= alias.offset
                end = _end_of(alias.spelling, text, start)
                if not end:
                    continue
            rank = (end - start, alias.spelling in self._names[alias.speaker], self._last_heard[alias.speaker])
            if best is None or rank > best[0]:
                best = (rank, (alias.speaker, start, end))
        return best[1] if best else None

    def _shortened(self, prefix: str, longest: int) -> str | None:
        for speaker, names in islice(reversed(self._names.items()), _SHORTENED_AMONG):
            for name in names:
                if name.startswith(prefix) and len(name) <= longest:
                    return speaker
        return None

    def _unindex(self, speaker: str, names: tuple[str, ...]) -> None:
        for word, alias in _aliases(speaker, names):
            self._aliases[word].remove(alias)
            if not self._aliases[word]:
                del self._aliases[word]


def without_address(text: str, mentions: list[Mention]) -> str:
    """`text` without its leading mentions, for a caller that already has `Roster.mentioned(text)`."""
    leading = [mention for mention in mentions if mention.leading]
    return text[_end_of_address(text, leading[-1]) :].lstrip(" \t\n\u2005\u2069") if leading else text


def _end_of_address(text: str, mention: Mention) -> int:
    punctuation = _AFTER_ADDRESS.match(text, mention.end)
    return punctuation.end() if punctuation else mention.end


def _end_of(spelling: str, text: str, start: int) -> int:
    """Where `spelling` ends if it stands at `start` as whole words, else 0. Case folding can lengthen a name (ß)."""
    if start < 0:
        return 0
    end = min(start + len(spelling), len(text))
    while len(text[start:end].casefold()) > len(spelling):
        end -= 1
    edge = text[end - 1 : end + 1]
    runs_on = len(edge) == 2 and edge.isalnum() and not _IS_UNSPACED.search(edge)
    return end if text[start:end].casefold() == spelling and not runs_on else 0


def _aliases(speaker: str, names: tuple[str, ...]) -> list[tuple[str, _Alias]]:
    """Each name in full, without decoration (`_ana_92`), without spaces, and by its first part."""
    spellings = set(names)
    for name in filter(None, names):
        shorter = (name.strip(_NICK_PUNCTUATION + "0123456789"), name.replace(" ", ""), re.split(r"[\s|]", name)[0])
        spellings.update(short for short in shorter if len(short) > 2 and short not in _COMMON)
    words = ((_WORD.search(spelling), spelling) for spelling in sorted(spellings))
    return [(word[0], _Alias(speaker, spelling, word.start())) for word, spelling in words if word]
