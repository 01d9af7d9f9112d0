"""Chat text for a terminal, which would obey any control characters in it."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

NO_REPLY = "(no answer)"
_QUOTED_CHARACTERS = 70
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: object) -> str:
    """`text` as one line, with control characters and those that reorder a line spelled out as escapes."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cs") or unicodedata.bidirectional(character) in _REORDERING
        else character
        for character in " ".join(str(text).split())
    )


def message_line(message: Mapping[str, Any]) -> str:
    """A `message` as `[id] name: text`."""
    return printable(f"[{message['id']}] {message.get('speaker_name') or message['speaker']}: {message['text']}")


def reply_lines(reply: Mapping[str, Any], messages: Sequence[Mapping[str, Any]], name: str | None = None) -> list[str]:
    """The message that a pipeline's result answers, the reply under it, and a line for each of its sources."""
    addressee = "a new thread" if reply["addressee"] is None else message_line(messages[reply["addressee"]])
    chance = "" if reply["probability"] is None else f" ({reply['probability']:.0%})"
    # Further lines are indented, so that none can pose as a message.
    first, *further = reply["response"].splitlines() or [NO_REPLY]
    return [
        f"to{chance} {addressee}",
        "  " + printable(f"{name or reply['speaker']}: {first}"),
        *(f"    {printable(line)}" for line in further if line.strip()),
        *(["    (cut short)"] if reply.get("is_cut") else []),
        *map(_source_line, reply["sources"]),
    ]


def _source_line(source: Mapping[str, Any]) -> str:
    place = " ".join(filter(None, [source["conversation"], f"[{source['id']}]"]))
    trust = f"similarity {source['similarity']:.2f}" + (", confirmed" if source["confirmed"] else "")
    question = textwrap.shorten(source["question"], _QUOTED_CHARACTERS, placeholder=" ...")
    return "    " + printable(f'source: {place} ({trust}), an answer to "{question}"')
