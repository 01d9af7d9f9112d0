"""Swaps people's names for `Speaker #n` and back, so that a model learns roles and not names."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

LABEL = re.compile(r"Speaker ?#(\d+)")


class SpeakerLabels:
    """Numbers the speakers of one window by first appearance."""

    def __init__(self, turns: Iterable[Mapping[str, Any]]) -> None:
        self._labels: dict[Any, str] = {}
        self._names: list[str] = []
        for turn in turns:
            if turn["speaker"] not in self._labels:
                self._names.append(str(turn.get("speaker_name") or turn["speaker"]))
                self._labels[turn["speaker"]] = f"Speaker #{len(self._names)}"
        # Longest first, so that "Ana Maria" is not taken for "Ana". Numbers and single letters are not names.
        named = (pair for pair in zip(self._names, self._labels.values(), strict=True) if _is_name(pair[0]))
        self._mentionable = sorted(named, key=lambda pair: -len(pair[0]))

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
            number = int(match[1][:9])
            return self._names[number - 1] if 1 <= number <= len(self._names) else match[0]

        return LABEL.sub(name, text)


def _is_name(name: str) -> bool:
    return len(name) > 1 and not name.isdigit() and name.lower() not in "speaker #"


@lru_cache(maxsize=4096)
def _mention_pattern(name: str) -> re.Pattern[str]:
    word = re.escape(name)
    if not name.isalpha():
        return re.compile(rf"(?<![\w/])@?{word}(?!\w)", re.IGNORECASE)
    # A plain word such as "will" or "ubuntu" is a name only where one addresses a person.
    return re.compile(
        rf"(?<!\w)@{word}(?!\w)|^{word}(?=\s?[:,])|(?:(?<=, )|(?<=thanks )|(?<=hi )|(?<=hey )){word}(?=\W*$)",
        re.IGNORECASE,
    )
