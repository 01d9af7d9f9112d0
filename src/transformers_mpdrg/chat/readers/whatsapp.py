"""WhatsApp's text export, from Android or iOS, in any locale. It has no ids and no reply links."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from .. import limits
from ..documents import Document
from . import irc
from .common.clocks import clock_seconds, without_marks
from .common.times import TimeReader

_MARKS = "\u200e\u200f\u061c"
_DATE = rf"\d{{1,4}}[{_MARKS}]?[./年년-] ?\d\d?[{_MARKS}]?[./月월-] ?\d{{1,4}}[.日일]?"
_CLOCK = r"\d\d?(?:[:.]| ?h ?)\d\d(?:[:.]\d\d)?"
_WORDS = r"[^\d\[\]:<>–-]{0,18}"
_STAMP = (
    rf"(?:(?P<date>{_DATE})(?P<time>(?!\d){_WORDS}{_CLOCK}{_WORDS}?)|(?P<time2>{_CLOCK}{_WORDS}?),? (?P<date2>{_DATE}))"
)
_LAYOUTS = [
    re.compile(rf"[{_MARKS}]*{shape}(?P<rest>.*)", re.S)
    for shape in (rf"\[[{_MARKS}]*{_STAMP}\]\s?", rf"{_STAMP}\s[-–]\s", rf"{_STAMP}: ")
]
_SPEAKER = re.compile(r"(.{1,80}?):(?: |$)(.*)|([^:]{1,80}):(?!//|\d)(.*)", re.S)
_QUOTATION_MARKS = re.compile('["“”„«»]')
_PLACEHOLDER = re.compile(
    r"<[^<>]{4,200}>|(?:.{0,200} )?(?:image|video|audio|sticker|GIF|document|card) omitted|.{1,200} \(file attached\)"
    r"|[A-Z]{3}-\d{8}-WA\d+\.\w+ \(.*\)|(?:This message was deleted|You deleted this message)\.?|null|"
)
_EDITED = re.compile("(?: \u200e?<This message was edited>| \u200e<[^<>:]{1,60}>)$")


class _Header(NamedTuple):
    layout: tuple[int, str]
    date: str
    time: str
    rest: str


def knows_line(line: str) -> bool:
    """Whether a line starts a WhatsApp message."""
    return _header(line) is not None and not irc.knows_line(line)


def read(document: Document) -> Iterator[Message]:
    """Messages in the file's order. A line with no date and time of its own continues the message above."""
    stamps = (f"{header.date} {header.time}" for _, header, _ in _entries(document))
    times = TimeReader(document.location, document.context, lambda: stamps)
    for number, header, lines in _entries(document):
        speaker, text = _split_speaker(header.rest)
        text = "\n".join([text, *lines[1:]]).rstrip()
        # iPhones put a mark before any text that the app wrote, and before the whole line too if that is for media.
        by_app = header.layout[0] != 1 and text.startswith("\u200e")
        text = text.lstrip(_MARKS) if by_app or not speaker else text
        text = text if by_app else _EDITED.sub("", text)
        is_placeholder = bool(_PLACEHOLDER.fullmatch(text)) or (by_app and lines[0].startswith("\u200e"))
        is_system = not speaker or (by_app and not is_placeholder)
        yield new_message(
            document.name,
            "",
            "" if is_system else speaker,
            text or "[empty]",
            time=times.read(f"{header.date} {_known_time(document, header.time)}", f"line {number}"),
            kind=SYSTEM if is_system else MESSAGE,
            is_target=not is_placeholder,
        )


def _entries(document: Document) -> Iterator[tuple[int, _Header, list[str]]]:
    """Each message's line number, header and lines."""
    entry, length = None, 0
    for number, line in enumerate(document.lines(), 1):
        header = _header(line)
        # A header in another layout was pasted from someone else's phone.
        if header and (entry is None or header.layout == entry[1].layout):
            if entry:
                yield entry
            entry, length = (number, header, [line]), 0
        elif entry:
            entry[2].append(line)
            if (length := length + len(line) + 1) > limits.MESSAGE_CHARACTERS:
                problem = f"the message is over the limit of {limits.MESSAGE_CHARACTERS:,} characters. Shorten it."
                raise document.error(f"line {entry[0]}", problem)
        elif line.strip():
            document.context.warn(f"{document.location}: skipped the text above the first message.")
    if entry is None:
        raise document.error("line 1", "no line looks like `31/01/24, 17:45 - Name: text`. Check --format.")
    yield entry


def _header(line: str) -> _Header | None:
    for index, layout in enumerate(_LAYOUTS):
        if match := layout.match(line):
            date = without_marks(match["date"] or match["date2"])
            return _Header((index, re.sub(r"\d", "", date)), date, match["time"] or match["time2"], match["rest"])
    return None


def _split_speaker(rest: str) -> tuple[str, str]:
    match = _SPEAKER.fullmatch(rest)
    name = (match[1] or match[3]) if match else ""
    # The colon in `Ana changed the subject to "Trip: May"` ends no name.
    if not match or len(_QUOTATION_MARKS.findall(name)) % 2:
        return "", rest
    return " ".join(without_marks(name).split()).removeprefix("~ "), match[2] or match[4] or ""


def _known_time(document: Document, time: str) -> str:
    try:
        clock_seconds(time)
    except ValueError:
        word = re.sub(_CLOCK, "", time).strip(" ,")
        document.context.warn(f"{document.location}: ignored the unknown {word!r}, so times may be 12 hours out.")
        return re.findall(_CLOCK, time)[0]
    return time
