"""Records, the unit that JSON, CSV, Parquet and data sets have in common, and how to find them in JSON of any size."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, chain, islice, takewhile
from typing import Any, NamedTuple

import ijson

from .. import limits
from ..errors import ChatError

Fields = Mapping[str, Any]
NO_HEADER: Fields = {}

_MESSAGE_LISTS = {"messages", "utterances", "conversations", "conversation", "turns", "dialogue", "dialog", "chunk"}
# Zulip's export is an object of database tables, whose names all start alike.
_ZULIP_TABLE = "zerver_"
_MESSAGE_LISTS |= {"zerver_message", "zerver_userprofile"}
# These hold the records only in an object that is not itself a message.
_WRAPPERS = {"chats", "left_chats", "list", "data", "rows", "items", "records", "results", "value", "Value"}
_CONTENT_KEYS = {"text", "content", "message", "body", "speaker", "sender", "author", "from", "edus", "context"}
# An item of one of these lists is a message, and so small enough to build whole.
_PATHS_OF_MESSAGES = tuple(f"{key}.item" for key in _MESSAGE_LISTS - {"conversations"})
_HOLDER_KEYS = _MESSAGE_LISTS | _WRAPPERS

# A document of up to about a million characters is parsed whole, which gives its errors an exact line.
_WHOLE_CHUNKS = 16
_VALUE_START = re.compile(r"[^ \t\r\n\ufeff]")
_DECODER = json.JSONDecoder(strict=False)
# Telegram writes control characters as \x0C, which is not JSON. The first branch steps over an escaped backslash.
_HEX_ESCAPE = re.compile(r"\\(?:(\\)|x(?=[0-9A-Fa-f]{2}))")
# What exporters write but ijson refuses: half of an emoji, and NaN.
_HALF_EMOJI = re.compile(r"\\(?:(\\|u[dD][89abAB]..\\u[dD][c-fC-F]..)|u[dD][89a-fA-F]..)")
_NOT_A_NUMBER = re.compile(r'":(?<!\\":) ?NaN\b')
# These exporters write one document a file, and nothing that we need after its `messages`.
_EXPORT_HEADERS = ({"guild", "channel"}, {"room_name"}, {"name", "type", "id"})
_ALL_BUT_BRACKETS_AND_QUOTES = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))
# ijson copies the path of keys for each value below them.
_LONG_PIECE = 100_000
_LONG_KEY = re.compile(rb'(?:^|")[^"]{100000,}+"\s*:')

# The path of keys, what happens there (such as `start_map`), and any value.
_Event = tuple[str, str, Any]


class Record(NamedTuple):
    """A row or JSON object, the object whose list it came from (such as an export's header), and where it is."""

    fields: Fields
    header: Fields
    place: str


def unnest(value: object, header: Fields, place: str) -> Iterator[Record]:
    """The records in a value, which is one itself unless it holds a list such as `messages`."""
    if isinstance(value, (dict, Mapping)):
        holders = () if _HOLDER_KEYS.isdisjoint(value) else [key for key in value if _is_holder(key, value)]
        for key in holders:
            yield from unnest(value[key], value, place)
        if not holders:
            yield Record(value, header, place)
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            # A list of lists is a list of conversations, and a header object of its own marks each.
            yield from unnest(item, {} if isinstance(item, list) else header, f"{place}, item {number}")
    elif value is not None:
        yield Record({"": value}, header, place)


def _may_hold_records(key: str, siblings: Fields) -> bool:
    if key in _WRAPPERS:
        return _CONTENT_KEYS.isdisjoint(siblings)
    return key in _MESSAGE_LISTS or str(key).startswith(_ZULIP_TABLE)


def _is_holder(key: str, siblings: Fields) -> bool:
    value = siblings[key]
    if isinstance(value, list):
        return _may_hold_records(key, siblings) and (not value or isinstance(value[0], Mapping | list))
    return isinstance(value, Mapping) and key in _WRAPPERS and _may_hold_records(key, siblings)


def is_json_lines(head: str) -> bool:
    """Whether a text's first line is a whole value."""
    first_line, line_end, rest = head.lstrip().partition("\n")
    is_closed = bool(line_end) and first_line.rstrip().endswith(("}", "]"))
    return is_closed and rest.lstrip()[:1] not in ("", ",", "]", "}")


def read_json_lines(lines: Iterable[str], location: str) -> Iterator[Record]:
    """The records in JSON Lines."""
    for number, line in enumerate(lines, 1):
        yield from _read_whole(line, location, number)


def read_json(chunks: Callable[[], Iterator[str]], location: str) -> Iterator[Record]:
    """The records in a JSON document of any size. `chunks` gives its text, from the start."""
    head = list(islice(chunks(), _WHOLE_CHUNKS + 1))
    if len(head) > _WHOLE_CHUNKS:
        return _JsonStream(chunks, location).records()
    return _read_whole("".join(head), location, 1)


def _read_whole(text: str, location: str, line: int) -> Iterator[Record]:
    """The records in a text that starts at `line`. Several values may follow each other, as `jq` writes them."""
    text, end = _without_hex_escapes(text), 0
    if text.count("[") + text.count("{") > limits.JSON_DEPTH:
        _Nesting().add(text.encode(errors="replace"), f"{location}, from line {line}")
    while start := _VALUE_START.search(text, end):
        line += text.count("\n", end, start.start())
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            line += text.count("\n", start.start(), error.pos)
            raise _invalid(f"{location}, line {line}", error.msg.removesuffix(" at")) from None
        except ValueError:
            raise _invalid(f"{location}, line {line}", "a number is too long") from None
        yield from unnest(value, NO_HEADER, f"line {line}")
        line += text.count("\n", start.start(), end)


def _without_hex_escapes(text: str) -> str:
    return _HEX_ESCAPE.sub(lambda match: match[0] if match[1] else "\\u00", text) if "\\x" in text else text


class _JsonStream:
    """Finds the lists of messages in a document that is too large to hold. ijson builds each value."""

    def __init__(self, chunks: Callable[[], Iterator[str]], location: str) -> None:
        self._chunks, self._location = chunks, location
        self._line = self._characters_in_record = 0
        self._events: Iterator[_Event] = ijson.parse(self._open(), multiple_values=True, use_float=True)

    def records(self) -> Iterator[Record]:
        documents = iter(lambda: next(self._events, None), None)
        records = (record for first in documents for record in self._records_in(first, NO_HEADER))
        try:
            for number, (fields, header, _) in enumerate(records, 1):
                self._characters_in_record = 0
                yield Record(fields, header, f"item {number}, at or before line {self._line}")
        except ijson.JSONError as error:
            raise _invalid(self._place, str(error).partition("\n")[0].rstrip(".")) from None

    def _records_in(self, first: _Event, header: Fields) -> Iterator[Record]:
        path, event, _ = first
        if event == "start_array":
            header = {} if path.endswith("item") else header
            for item in takewhile(lambda item: item[1] != "end_array", self._events):
                yield from self._records_in(item, header)
        elif event == "start_map" and not path.endswith(_PATHS_OF_MESSAGES):
            yield from self._records_in_object(header, is_item=path.endswith("item"))
        else:
            yield from unnest(self._value(first), header, "")

    def _records_in_object(self, header: Fields, *, is_item: bool) -> Iterator[Record]:
        fields: dict[str, object] = {}
        is_record = True
        for _, _, key in takewhile(lambda event: event[1] == "map_key", self._events):
            first = next(self._events)
            if first[:2] == ("messages", "start_array") and any(fields.keys() >= keys for keys in _EXPORT_HEADERS):
                # Straight from the text, ijson is three times as fast as from its own events.
                self._events = iter(())
                for message in ijson.items(self._open(), "messages.item", use_float=True):
                    yield from unnest(message, fields, "")
                return
            is_list = first[1] == "start_array" and (key in _MESSAGE_LISTS or not is_item)
            is_wrapper = first[1] == "start_map" and key in _WRAPPERS and not is_item
            if (is_list or is_wrapper) and _may_hold_records(key, fields):
                is_record = False
                yield from self._records_in(first, fields)
            else:
                fields[key] = self._value(first)
        if is_record:
            yield from unnest(fields, header, "")

    def _value(self, first: _Event) -> object:
        path, event, value = first
        return next(ijson.items(chain([first], self._events), path)) if event.startswith("start_") else value

    def _open(self) -> object:
        self._line, self._characters_in_record, nesting = 1, 0, _Nesting()
        return ijson.from_iter(nesting.add(_as_strict_json(piece), self._place) for piece in self._pieces() if piece)

    def _pieces(self) -> Iterator[str]:
        rest = ""
        for chunk in self._chunks():
            self._line += chunk.count("\n")
            self._characters_in_record += len(chunk)
            if self._characters_in_record > limits.RECORD_CHARACTERS:
                raise ChatError(
                    f"{self._place}: one value is over the limit of {limits.RECORD_CHARACTERS:,} characters. Put the "
                    "messages in a list called `messages`, or one on each line."
                )
            # A cut after a comma splits no escape, and a long string stays whole.
            cut = chunk.rfind(",") + 1
            if -1 < chunk.find('"') < cut:
                yield rest + chunk[:cut]
                rest = chunk[cut:]
            else:
                rest += chunk
        yield rest

    @property
    def _place(self) -> str:
        return f"{self._location}, at or before line {self._line}"


def _as_strict_json(text: str) -> bytes:
    text = _HALF_EMOJI.sub(lambda match: match[0] if match[1] else "\ufffd", _without_hex_escapes(text))
    return (_NOT_A_NUMBER.sub('":null', text) if "NaN" in text else text).encode()


class _Nesting:
    """Checks the depth of JSON before it is parsed, as ijson's memory grows with its square."""

    def __init__(self) -> None:
        self._depth = self._open_quotes = 0

    def add(self, piece: bytes, place: str) -> bytes:
        """Take the next piece of the text, and give it back."""
        unescaped = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        runs = unescaped.translate(None, _ALL_BUT_BRACKETS_AND_QUOTES).replace(b'""', b"").split(b'"')
        depths = list(accumulate(map(_STEPS.__getitem__, b"".join(runs[self._open_quotes :: 2])), initial=self._depth))
        self._depth, self._open_quotes = depths[-1], (self._open_quotes + len(runs) - 1) % 2
        if max(depths) > limits.JSON_DEPTH:
            raise ChatError(f"{place}: JSON is nested past the limit of {limits.JSON_DEPTH} levels. Is it a chat?")
        if len(piece) > _LONG_PIECE and _LONG_KEY.search(unescaped):
            raise ChatError(f"{place}: a key is over the limit of 100,000 characters. Check that this is a chat.")
        return piece


def _invalid(place: str, reason: str) -> ChatError:
    return ChatError(f"{place}: not valid JSON ({reason}). Mend that, or export the chat again if it was cut short.")
