"""Finds dialogues that share their text with a benchmark, however either was tokenized."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

# In letters and digits. Shorter messages prove nothing, and this many shared with one dialogue prove overlap.
SHORTEST = 12
ENOUGH = 40
# A message that the benchmark has after more different messages than this is a stock phrase, or a bot's.
MOST_OCCASIONS = 4
# The benchmark has placeholders for links, paths and smileys, and a tokenizer may have spelled out brackets.
_REPLACED = re.compile(
    r"(?<!\S)\S*/\S*|\bwww\.\S+|\b(?:https?|url|filepath|emoji)\b|-[lr][rsc]b-|[:;=] ?-?[dpos]\b|\bxd\b"
)
_NOT_LETTERS = re.compile(r"[\W_]+")


def letters(text: str) -> str:
    """What no tokenizer changes in `text`: the letters and digits, without case or spaces."""
    return _NOT_LETTERS.sub("", _REPLACED.sub("", text.casefold()))


def _keys(text: str) -> set[str]:
    """A long message is known by either end, since a name may be cut from it or another message joined to it."""
    return {text[:ENOUGH], text[-ENOUGH:]} if len(text) >= SHORTEST else set()


class OverlapIndex:
    """The messages of a benchmark's dialogues, held as hashes."""

    def __init__(self, dialogues: Iterable[Sequence[str]]) -> None:
        rows = array("q")  # far smaller than a list, for millions of messages
        for number, texts in enumerate(dialogues):
            previous = ""
            for text in map(letters, texts):
                for key in _keys(text):
                    rows.extend((hash(key), hash(previous), number))
                previous = text
        keys, previous_texts, dialogue_numbers = np.frombuffer(rows, dtype=np.int64).reshape(-1, 3).T
        order = np.lexsort((previous_texts, keys))
        keys, previous_texts, dialogue_numbers = keys[order], previous_texts[order], dialogue_numbers[order]

        # An occasion is a message after one particular other message.
        is_new_occasion = np.ones(len(keys), dtype=bool)
        is_new_occasion[1:] = (keys[1:] != keys[:-1]) | (previous_texts[1:] != previous_texts[:-1])
        distinct_keys, occasions = np.unique(keys[is_new_occasion], return_counts=True)
        is_stock_phrase = np.isin(keys, distinct_keys[occasions > MOST_OCCASIONS])
        self._keys = keys[~is_stock_phrase]
        self._dialogue_numbers = dialogue_numbers[~is_stock_phrase]

    def overlaps(self, texts: Iterable[str]) -> bool:
        """Whether a dialogue's `texts` share enough, stock phrases aside, with any one indexed dialogue."""
        keys = list({key for text in texts for key in _keys(letters(text))})
        hashes = np.array([hash(key) for key in keys], dtype=np.int64)
        starts = self._keys.searchsorted(hashes, "left").tolist()
        ends = self._keys.searchsorted(hashes, "right").tolist()
        shared_letters: Counter[int] = Counter()
        for key, start, end in zip(keys, starts, ends, strict=True):
            for dialogue in set(self._dialogue_numbers[start:end].tolist()):
                shared_letters[dialogue] += len(key)
        return max(shared_letters.values(), default=0) >= ENOUGH
