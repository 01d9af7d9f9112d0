"""Records, the unit that JSON, CSV, Parquet and data sets have in common, and how to find them in JSON of any size."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, tee
from typing import Any, NamedTuple

from . import limits
from .errors import ChatError

Fields = Mapping[str, Any]
NO_HEADER: Fields = {}

_MESSAGE_LISTS = {"messages", "utterances", "conversations", "conversation", "turns", "dialogue", "dialog", "chunk"}
# Zulip's export is an object of database tables, whose names all start alike.
_ZULIP_TABLE = "zerver_"
_MESSAGE_LISTS |= {"zerver_message", "zerver_userprofile"}
# These hold the records only in an object that is not itself a message.
_WRAPPERS = {"chats", "left_chats", "list", "data", "rows", "items", "records", "results", "value"}
_CONTENT_KEYS = {"text", "content", "message", "body", "speaker", "sender", "author", "from", "edus", "context"}
_HOLDER_KEYS = _MESSAGE_LISTS | _WRAPPERS

# Values up to these sizes are built whole. Larger ones are streamed.
_WHOLE_CHARACTERS = 1 << 20
_WHOLE_EVENTS = 100_000
_STREAMED_CHARACTERS = 1 << 14
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
# Telegram writes control characters as \x0C, which is not JSON. The first branch steps over an escaped backslash.
_HEX_ESCAPE = re.compile(r"\\(?:(\\)|x(?=[0-9A-Fa-f]{2}))")
# What Python writes and reads but ijson refuses: half of an emoji, and NaN.
_HALF_EMOJI = re.compile(r"\\(?:(\\|u[dD][89abAB]..\\u[dD][c-fC-F]..)|u[dD][89a-fA-F]..)")
_NOT_A_NUMBER = re.compile(r'":(?<!\\":) ?(?:NaN|-?Infinity)\b')

_Event = tuple[str, Any]
_READY_EVENTS = frozenset(("string", "null", "boolean"))


class Record(NamedTuple):
    """A row or JSON object, the object whose list it came from (such as an export's header), and where it is."""

    fields: Fields
    header: Fields
    place: str


def unnest(value: object, header: Fields, place: str) -> Iterator[Record]:
    """The records in a value, which is one itself unless it holds a list such as `messages`.

    Args:
        value: A JSON value or a row.
        header: The object that held it, if any.
        place: Where it stands, for error messages.
    """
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


def read_json_records(chunks: Iterable[str], location: str) -> Iterator[Record]:
    """The records in JSON or JSON Lines. `json` takes the values that fit in a buffer, and ijson any larger one.

    Args:
        chunks: The text, in pieces.
        location: The file, for error messages.
    """
    decode = json.JSONDecoder(strict=False).raw_decode
    pieces: Iterator[str] = map(_without_hex_escapes, _pieces(chunks))
    # `text` is the buffer. What lies before `start` has been read, and `line` is the line that `start` is on.
    text, start, line = "", 0, 1
    has_ended = False
    while True:
        while not has_ended and len(text) - start < _WHOLE_CHARACTERS:
            piece = "".join(islice(pieces, 4))
            text, start = text[start:] + piece, 0
            has_ended = not piece
        value_start = _SPACE.match(text, start).end()  # type: ignore[union-attr]
        line += text.count("\n", start, value_start)
        start = value_start
        if start == len(text):
            if has_ended:
                return
            continue
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            if not has_ended and (error.msg.startswith("Unterminated") or error.pos == len(text)):
                break  # the value runs past the buffer
            line += text.count("\n", start, error.pos)
            raise _invalid(f"{location}, line {line}", error.msg.removesuffix(" at")) from None
        except RecursionError:
            raise _too_deep(f"{location}, line {line}") from None
        except ValueError:
            raise _invalid(f"{location}, line {line}", "a number is too long") from None
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > limits.JSON_DEPTH and _is_too_deep(value):
            raise _too_deep(f"{location}, line {line}")
        yield from unnest(value, NO_HEADER, f"line {line}")
        line += text.count("\n", start, end)
        start = end
    pieces = _pieces(chain([text[start:]], pieces), _STREAMED_CHARACTERS)
    del text
    yield from _LargeJson(pieces, location, line).records()


def _pieces(chunks: Iterable[str], size: int = _WHOLE_CHARACTERS) -> Iterator[str]:
    """The text again, cut after a comma or a line end, so that no escape or number is split."""
    rest = ""
    parts = (chunk[start : start + size] for chunk in chunks for start in range(0, len(chunk), size))
    for part in chain(parts, [""]):
        cut = max(part.rfind(","), part.rfind("\n")) + 1
        if part and not cut and len(rest) < limits.LINE_CHARACTERS:
            rest += part
            continue
        piece, rest = rest + part[:cut], part[cut:]
        yield piece


def _without_hex_escapes(piece: str) -> str:
    return _HEX_ESCAPE.sub(lambda match: match[0] if match[1] else "\\u00", piece)


class _LargeJson:
    """Steps through ijson's events, and builds each value that is small enough to hold."""

    def __init__(self, pieces: Iterator[str], location: str, line: int) -> None:
        import ijson

        self._location, self._line = location, line
        # Both count from the last record.
        self._characters_in_record = self._lists_in_record = 0
        self._errors = (ijson.JSONError, SystemError, ArithmeticError)
        self._events: Iterator[_Event] = ijson.basic_parse(
            ijson.from_iter(self._as_bytes(pieces)), multiple_values=True
        )

    def records(self) -> Iterator[Record]:
        try:
            while first := next(self._events, None):
                for number, (fields, header, _) in enumerate(self._records_in(first, NO_HEADER, depth=0), 1):
                    self._characters_in_record = self._lists_in_record = 0
                    yield Record(fields, header, f"item {number}, at or before line {self._line}")
        except self._errors as error:
            raise _invalid(self._place, str(error).partition("\n")[0].rstrip(".")) from None

    @property
    def _place(self) -> str:
        return f"{self._location}, at or before line {self._line}"

    def _as_bytes(self, pieces: Iterator[str]) -> Iterator[bytes]:
        for piece in filter(None, pieces):
            self._line += piece.count("\n")
            self._characters_in_record += len(piece)
            if self._characters_in_record > limits.RECORD_CHARACTERS:
                raise self._too_large()
            piece = _HALF_EMOJI.sub(lambda match: match[0] if match[1] else "\ufffd", piece)
            if "NaN" in piece or "Infinity" in piece:
                piece = _NOT_A_NUMBER.sub('":null', piece)
            yield piece.encode(errors="replace")

    def _records_in(self, first: _Event, header: Fields, depth: int) -> Iterator[Record]:
        if depth > limits.JSON_DEPTH:
            raise _too_deep(self._place)
        if first[0] == "start_array":
            self._lists_in_record += 1
            if self._lists_in_record > limits.RECORD_ITEMS // 2:
                raise self._too_large()
            header = {} if depth and header is NO_HEADER else header
            while (item := next(self._events))[0] != "end_array":
                yield from self._records_in(item, header, depth + 1)
            return
        # An object that turns out too large to hold is read again, key by key.
        self._events, attempt = tee(self._events)
        try:
            value = self._build(*first, islice(attempt, _WHOLE_EVENTS if depth else 0), depth)
        except StopIteration:
            del attempt  # `tee` keeps every event that one of its copies has yet to see
        else:
            self._events = attempt
            yield from unnest(value, header, "")
            return
        yield from self._records_in_large_object(header, depth)

    def _records_in_large_object(self, header: Fields, depth: int) -> Iterator[Record]:
        fields: dict[str, object] = {}
        is_record = True
        while (key := next(self._events)[1]) is not None:
            first = next(self._events)
            if first[0] in ("start_array", "start_map") and _may_hold_records(key, fields):
                is_record = False
                yield from self._records_in(first, fields, depth + 1)
                continue
            try:
                fields[key] = self._build(*first, islice(self._events, limits.RECORD_ITEMS), depth + 1)
            except StopIteration:
                raise self._too_large() from None
        if is_record:
            yield Record(fields, header, "")

    def _build(self, event: str, value: Any, events: Iterator[_Event], depth: int) -> object:
        """The value that an event starts. `ijson.ObjectBuilder` has no limits, and takes twice as long."""
        if depth > limits.JSON_DEPTH:
            raise _too_deep(self._place)
        if event == "start_map":
            fields: dict[str, object] = {}
            for _, key in events:
                if key is None:
                    return fields
                event, value = next(events)
                fields[key] = value if event in _READY_EVENTS else self._build(event, value, events, depth + 1)
            raise StopIteration
        if event == "start_array":
            items: list[object] = []
            for event, value in events:
                if event == "end_array":
                    return items
                items.append(self._build(event, value, events, depth + 1))
            raise StopIteration
        return value if event in _READY_EVENTS or isinstance(value, int) else float(value)

    def _too_large(self) -> ChatError:
        return ChatError(
            f"{self._place}: one value is over the limit of {limits.RECORD_CHARACTERS:,} characters or "
            f"{limits.RECORD_ITEMS:,} keys, values and brackets. Put the messages in a list called `messages`, or one "
            "on each line."
        )


def _is_too_deep(value: object) -> bool:
    level: list[Any] = [] if isinstance(value, str) else [value]
    for _ in range(limits.JSON_DEPTH):
        children = chain.from_iterable(parent.values() if isinstance(parent, dict) else parent for parent in level)
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)


def _invalid(place: str, reason: str) -> ChatError:
    return ChatError(f"{place}: not valid JSON ({reason}). Mend that, or export the chat again if it was cut short.")


def _too_deep(place: str) -> ChatError:
    return ChatError(f"{place}: JSON is nested past the limit of {limits.JSON_DEPTH} levels. Check that it is a chat.")
