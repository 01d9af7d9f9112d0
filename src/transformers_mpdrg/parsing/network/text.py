"""What the structural model reads from each message on its own."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...core.mentions import MARKS, UNSPACED, Mention, Roster, without_address
from .labels import given_parents, known_thread

WINDOW = 100  # a parent is at most this many messages back, system lines not counted
FAR = WINDOW + 1
WORD_SLOTS = 24  # the first two words, the last one, then a bag
MENTION_SLOTS = 3
NO_WORD, UNKNOWN_WORD = 0, 1

_LONGEST_TEXT = 2000
_REMEMBERED_THREADS = 100_000
_TOKEN = re.compile(rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{MARKS}])+|[?!]")
# "don't", "dont" and a tokenized "do n't" are one word.
_APOSTROPHE = re.compile(r" (?=n't\b)| ?['’](?=(?:s|m|t|d|re|ll|ve)\b)")
_URL = re.compile(r"https?://\S+|www\.\S+")
_EMOTICON = re.compile(r"(?<!\w)[:;=]-?[()dp/|](?!\w)|\^_*\^|[\u2600-\u27bf\U0001f300-\U0001faff]+")
_ADDRESS = re.compile(r"@\w|[^\s:]{2,20} ?: ")
_TOKENIZED = re.compile(r"\w (?:[,.](?: |$)|'(?:s|m|d|re|ll|ve)\b|n't)")
_DIGIT = re.compile(r"\d")


class Reading(NamedTuple):
    """One message, reduced to what the features need."""

    id: str
    position: int  # in its conversation
    speaker: str
    time: float  # NaN when unknown
    mentioned: list[str]  # the addressee first
    words: list[int]  # [WORD_SLOTS]
    stems: dict[str, int]  # each with its word's place in the vocabulary
    traits: tuple[float, ...]
    thread: str | None
    last_in_thread: str | None
    given: int | None  # how far back the given parent is: 0 for a new thread, at most FAR


class Traits(NamedTuple):
    """The surface of a text, which means much the same in any language."""

    length: float
    empty: float
    one_word: float
    few_words: float
    asks: float
    ends_asking: float
    ends_open: float
    ends_closed: float
    command: float
    link: float
    capitalized: float
    tokenized: float
    spaced_mark: float
    digits: float
    emoticon: float
    correction: float
    unknown_words: float
    addresses: float
    mentions: float
    opens_with_name: float
    ends_with_name: float
    addresses_stranger: float


def tokenize(text: str) -> list[str]:
    """Lower-case words, question marks and exclamation marks. Every link is one word, as is every emoticon."""
    text = _EMOTICON.sub(" emoji ", _URL.sub(" url ", text.lower().replace("？", "?").replace("؟", "?")))
    return _TOKEN.findall(_APOSTROPHE.sub("", text))


def remember(recent: dict[Any, Any], key: Any, value: Any, capacity: int) -> None:
    """Store a value in a dict that keeps at least its `capacity` latest entries, and at most twice that."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > 2 * capacity:
        for old in list(recent)[:capacity]:
            del recent[old]


class ConversationReader:
    """Reads the messages of one conversation in order, system lines left out, in bounded memory."""

    def __init__(self, vocabulary: Mapping[str, int]) -> None:
        self._vocabulary = vocabulary
        self._roster = Roster()
        self._positions: dict[str, int] = {}
        self._last_in_thread: dict[str, str] = {}
        self._count = 0

    def read(self, message: Mapping[str, Any]) -> Reading:
        """The next message's reading."""
        speaker, time, thread = message["speaker"], message.get("time"), known_thread(message)
        text = message["text"] or ""
        if len(text) > _LONGEST_TEXT:
            text = f"{text[: _LONGEST_TEXT // 2]} {text[-_LONGEST_TEXT // 2 :]}"
        text = text.strip()
        mentions = [mention for mention in self._roster.mentioned(text) if mention.speaker != speaker]
        body = without_address(text, mentions)
        tokens = tokenize(body)
        words = [self._vocabulary.get(token, UNKNOWN_WORD) for token in tokens]
        slots = ((words + [NO_WORD] * 2)[:2] + words[-1:] + words + [NO_WORD] * WORD_SLOTS)[:WORD_SLOTS]
        parents = given_parents(message)
        distances = [self._count - self._positions.get(parent, -FAR) for parent in parents or ()]
        reading = Reading(
            id=message["id"],
            position=self._count,
            speaker=speaker,
            time=math.nan if time is None else time,
            mentioned=list(dict.fromkeys(mention.speaker for mention in mentions))[:MENTION_SLOTS],
            words=slots,
            stems={token[:6]: word for token, word in zip(tokens[:80], words, strict=False)},
            traits=_traits(text, body, words, tokens, mentions),
            thread=thread,
            last_in_thread=self._last_in_thread.get(thread) if thread is not None else None,
            given=None if parents is None else min(min(distances, default=0), FAR),
        )
        self._roster.add(speaker, message.get("speaker_name"))
        remember(self._positions, message["id"], self._count, WINDOW)
        if thread is not None:
            remember(self._last_in_thread, thread, message["id"], _REMEMBERED_THREADS)
        self._count += 1
        return reading


def _traits(text: str, body: str, words: list[int], tokens: list[str], mentions: list[Mention]) -> Traits:
    return Traits(
        length=min(math.log1p(len(words)) / 3, 1.5),
        empty=not words,
        one_word=len(words) == 1,
        few_words=len(words) <= 3,
        asks="?" in tokens,
        ends_asking=tokens[-1:] == ["?"],
        ends_open=body.endswith((",", "..", "…", "-", ":", "，", "、")),
        ends_closed=body.endswith((".", "!", "。", "！")),
        command=body.startswith("!"),
        link="url" in tokens,
        capitalized=body[:1].isupper(),
        tokenized=_TOKENIZED.search(body) is not None,
        spaced_mark=" ?" in body or " !" in body,
        digits=_DIGIT.search(body) is not None,
        emoticon="emoji" in tokens,
        correction=body.startswith(("*", "s/")) or body.endswith("*"),
        unknown_words=words.count(UNKNOWN_WORD) / (len(words) + 1),
        addresses=bool(mentions) and mentions[0].leading,
        mentions=bool(mentions),
        opens_with_name=bool(mentions) and mentions[0].start == 0,
        ends_with_name=bool(mentions) and mentions[-1].end >= len(text) - 2,
        addresses_stranger=not mentions and _ADDRESS.match(text) is not None,
    )
