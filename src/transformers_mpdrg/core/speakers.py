"""Swaps people's names for `Speaker #n` and back, so that a model learns roles and not names."""

import re
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

LABEL = re.compile(r"[Ss]peaker ?# ?(\d+)")  # as any tokenizer writes it back
# A model can write any run of digits, and `int` refuses a very long one.
_LABEL_DIGITS = 9
_CACHED_PATTERNS = 4096


class SpeakerLabels:
    """Numbers the speakers of one window by first appearance. `labels[speaker]` is a speaker's label.

    `turns` are the window's messages and then the next one, each with a `speaker` and perhaps a `speaker_name`.
    `most` is the highest number, which all later speakers share.
    """

    def __init__(self, turns: Iterable[Mapping[str, Any]], most: int = sys.maxsize) -> None:
        self._labels: dict[Any, str] = {}
        self._names: list[str] = []
        for turn in turns:
            if turn["speaker"] not in self._labels:
                self._names.append(str(turn.get("speaker_name") or turn["speaker"]))
                self._labels[turn["speaker"]] = f"Speaker #{min(len(self._names), most)}"
        pairs = zip(self._names, self._labels.values(), strict=True)
        self._mentionable = [(name, label) for name, label in pairs if _is_name(name)]
        # Longest first, so that "Ana Maria" is not taken for "Ana".
        self._mentionable.sort(key=lambda pair: len(pair[0]), reverse=True)

    def __getitem__(self, speaker: Any) -> str:
        return self._labels[speaker]

    def hide_names(self, text: str) -> str:
        """Replace mentions of the window's speakers with their labels."""
        lowered = text.lower()
        for name, label in self._mentionable:
            if name.lower() in lowered:
                text = _mention_pattern(name).sub(label, text)
        return text

    def restore_names(self, text: str) -> str:
        """Replace labels with the speakers' names. A label that no speaker has stays as it is."""

        def name(match: re.Match[str]) -> str:
            number = int(match[1][:_LABEL_DIGITS])
            return self._names[number - 1] if 1 <= number <= len(self._names) else match[0]

        return LABEL.sub(name, text)


def _is_name(name: str) -> bool:
    """Numbers and single letters are too common in text, and a piece of a label would be replaced inside labels."""
    is_part_of_label = name.lower() in "speaker #"
    return len(name) > 1 and not name.isdigit() and not is_part_of_label


@lru_cache(maxsize=_CACHED_PATTERNS)
def _mention_pattern(name: str) -> re.Pattern[str]:
    word = re.escape(name)
    if not name.isalpha():
        return re.compile(rf"(?<![\w/])@?{word}(?!\w)", re.IGNORECASE)
    # A plain word such as "will" or "ubuntu" is a name only where one addresses a person.
    tagged = rf"(?<!\w)@{word}(?!\w)"
    opening = rf"^{word}(?=\s?[:,])"
    closing = rf"(?:(?<=, )|(?<=thanks )|(?<=hi )|(?<=hey )){word}(?=\W*$)"
    return re.compile(f"{tagged}|{opening}|{closing}", re.IGNORECASE)
