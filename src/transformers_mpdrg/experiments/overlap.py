"""Finds dialogues that share their text with a benchmark, however either was tokenized."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

# In letters and digits. Shorter messages prove nothing, and this many shared with one dialogue prove overlap.
SHORTEST, ENOUGH = 12, 40
# A message that the benchmark has after more different messages than this is a stock phrase, or a bot's.
MOST_OCCASIONS = 4
# The benchmark has placeholders for links, paths and smileys, and a tokenizer may have spelled out brackets.
_REPLACED = re.compile(
    r"(?<!\S)\S*/\S*|\bwww\.\S+|\b(?:https?|url|filepath|emoji)\b|-[lr][rsc]b-|[:;=] ?-?[dpos]\b|\bxd\b"
)
_NOT_LETTERS = re.compile(r"[\W_]+")


def letters(text: str) -> str:
    """What no tokenizer changes: the letters and digits, without case or spaces."""
    return _NOT_LETTERS.sub("", _REPLACED.sub("", text.casefold()))


def _marks(text: str) -> set[str]:
    """A long message is known by either end, since a name may be cut from it or another message joined to it."""
    return {text[:ENOUGH], text[-ENOUGH:]} if len(text) >= SHORTEST else set()


class OverlapIndex:
    """The messages of a benchmark's dialogues, held as hashes."""

    def __init__(self, dialogues: Iterable[Sequence[str]]) -> None:
        rows = array("q")
        for number, texts in enumerate(dialogues):
            before = ""
            for text in map(letters, texts):
                for mark in _marks(text):
                    rows.extend((hash(mark), hash(before), number))
                before = text
        marks, occasions, owners = np.frombuffer(rows, dtype=np.int64).reshape(-1, 3).T
        order = np.lexsort((occasions, marks))
        marks, occasions, owners = marks[order], occasions[order], owners[order]
        is_new = np.ones(len(marks), dtype=bool)
        is_new[1:] = (marks[1:] != marks[:-1]) | (occasions[1:] != occasions[:-1])
        distinct, counts = np.unique(marks[is_new], return_counts=True)
        telling = ~np.isin(marks, distinct[counts > MOST_OCCASIONS])
        self._marks, self._owners = marks[telling], owners[telling]

    def overlaps(self, texts: Iterable[str]) -> bool:
        """Whether these messages share enough text, stock phrases aside, with any one dialogue."""
        marks = list({mark for text in texts for mark in _marks(letters(text))})
        hashes = np.array([hash(mark) for mark in marks], dtype=np.int64)
        starts, ends = self._marks.searchsorted(hashes, "left"), self._marks.searchsorted(hashes, "right")
        shared: Counter[int] = Counter()
        for mark, start, end in zip(marks, starts.tolist(), ends.tolist(), strict=True):
            if start < end:
                shared.update(dict.fromkeys(self._owners[start:end].tolist(), len(mark)))
        return max(shared.values(), default=0) >= ENOUGH
