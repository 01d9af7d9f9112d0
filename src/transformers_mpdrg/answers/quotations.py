"""Finds one person's words in what others wrote, and takes them out."""

import hashlib
import re
from collections.abc import Iterable, Iterator

from ..chat.readers.common.markers import is_marker
from ..core.mentions import MARKS, UNSPACED

CUT = "[…]"
_RUN_WORDS = 3  # a quotation is recognised by runs of this many words, as people trim what they quote
_CITED_WORDS = 4  # the shortest run that counts as theirs beside their name, or between quotation marks
_PASTED_WORDS = 10  # two people do not write so long a line alike by chance
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{MARKS}])+")
_QUOTATION_MARK = re.compile('["“”„«»「『]')
_QUOTED_LINE = re.compile(r"\s*(?:>|&gt;|＞)")
# How Zulip, a forum, HTML and Discord open a quotation of several lines, and what ends it. Discord's runs to the end.
_BLOCKS = (
    (re.compile(r"\s*(?:`{3,}|~{3,}) ?quote"), re.compile(r"^\s*(?:`{3,}|~{3,})\s*$")),
    (re.compile(r"\s*\[quote\b", re.IGNORECASE), re.compile(r"\[/quote\]", re.IGNORECASE)),
    (re.compile(r"\s*<blockquote\b"), re.compile("</blockquote>")),
    (re.compile(r">>> "), re.compile("(?!)")),
)


def digest(text: str) -> int:
    """A number that tells a text again without holding it. It is the same in every run, and fits SQLite's integers."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


class Quotations:
    """The words of the people who opted out.

    `lines` are the digests of their lines from an earlier run. A memory keeps only these, from which no text can be
    pieced together, so it knows a later quotation only by its whole lines.
    """

    def __init__(self, lines: Iterable[int] = ()) -> None:
        self.lines = set(lines)
        self._runs: set[int] = set()
        self._words: set[str] = set()
        self._names: set[str] = set()

    def add(self, text: str, names: Iterable[str]) -> None:
        """Learn a message of theirs, and what they are called. What they quote is somebody else's."""
        self._names.update(word for name in names for word in _words(name))
        for line, is_quoted in _lines(text):
            if not is_quoted and (words := _words(line)):
                self.lines.add(digest(" ".join(words)))
                self._runs.update(_runs(words))
                self._words.update(words)

    def remove_from(self, text: str, *, answers_them: bool = False, may_be_forward: bool = False) -> str:
        """Somebody else's text without their words. In an answer to them, every marked quotation is theirs.

        A chat marks a forward only as no target, like the stand-ins that an app writes for everybody alike.
        """
        pasted_words = _CITED_WORDS if may_be_forward and not is_marker(text) else _PASTED_WORDS
        kept = []
        for line, is_quoted in _lines(text):
            if not is_quoted:
                kept.append(self._without_citation(line, pasted_words))
            elif not answers_them and not self.is_theirs(line):
                kept.append(line)
        return "\n".join(kept)

    def is_theirs(self, text: str) -> bool:
        """Whether a text is one of their lines, or mostly made of their words."""
        words = _words(text)
        if digest(" ".join(words)) in self.lines:
            return True
        if len(words) < _RUN_WORDS:
            return bool(words) and self._words.issuperset(words)
        return 2 * sum(end - start for start, end in self._spans(words)) >= len(words)

    def _without_citation(self, line: str, pasted_words: int) -> str:
        """A line that is not marked as a quotation, without what it pastes or cites."""
        found = list(_WORD.finditer(line))
        words = [word[0].casefold() for word in found]
        if len(words) >= pasted_words and digest(" ".join(words)) in self.lines:
            return CUT
        if self._names.isdisjoint(words) and not _QUOTATION_MARK.search(line):
            return line
        pieces, copied_to = [], 0
        for start, end in self._spans(words):
            if end - start >= _CITED_WORDS:
                pieces += [line[copied_to : found[start].start()], CUT]
                copied_to = found[end - 1].end()
        return "".join(pieces) + line[copied_to:]

    def _spans(self, words: list[str]) -> list[tuple[int, int]]:
        """The start and end of each stretch of `words` that they wrote."""
        spans: list[tuple[int, int]] = []
        for start, run in enumerate(_runs(words)):
            if run in self._runs:
                continues = spans and start <= spans[-1][1]
                spans.append((spans.pop()[0] if continues else start, start + _RUN_WORDS))
        return spans


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is marked as a quotation."""
    block_end = None
    for line in text.split("\n"):
        block_end = block_end or next((end for start, end in _BLOCKS if start.match(line)), None)
        yield line, bool(block_end or _QUOTED_LINE.match(line))
        if block_end and block_end.search(line):
            block_end = None


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]


def _runs(words: list[str]) -> Iterator[int]:
    return (hash(tuple(words[start : start + _RUN_WORDS])) for start in range(len(words) - _RUN_WORDS + 1))
