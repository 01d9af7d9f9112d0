"""Chat text for a terminal, which would obey any control characters in it."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: object) -> str:
    """One line, with control characters and those that reorder a line spelled out as escapes."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs") or unicodedata.bidirectional(character) in _REORDERING
        else character
        for character in " ".join(str(text).split())
    )


def message_line(message: Mapping[str, Any]) -> str:
    """`[id] name: text`."""
    return printable(f"[{message['id']}] {message.get('speaker_name') or message['speaker']}: {message['text']}")


def reply_lines(reply: Mapping[str, Any], messages: Sequence[Mapping[str, Any]], name: str | None = None) -> list[str]:
    """The message that a pipeline's result answers, and the reply under it."""
    addressee = "a new thread" if reply["addressee"] is None else message_line(messages[reply["addressee"]])
    chance = "" if reply["probability"] is None else f" ({reply['probability']:.0%})"
    return [f"to{chance} {addressee}", "  " + printable(f"{name or reply['speaker']}: {reply['response']}")]
