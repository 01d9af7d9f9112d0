"""Records from JSON or JSON Lines of any size.

The standard decoder parses every value. This only steps through the outer lists and objects that are too large to hold.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from . import limits
from .errors import ChatError
from .records import NO_HEADER, Record, holds_records, unnest

_WHOLE_CHARACTERS = 1 << 20
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]+', re.S)
_TOO_LARGE = object()


def read_json_records(chunks: Iterator[str], location: str) -> Iterator[Record]:
    """The records of each JSON value in the text."""
    stream = _JsonStream(chunks, location)
    while stream.peek():
        yield from stream.records(NO_HEADER, depth=0)


class _JsonStream:
    def __init__(self, chunks: Iterator[str], location: str) -> None:
        self._chunks, self._location = chunks, location
        self._decode = json.JSONDecoder(strict=False).raw_decode
        self._text, self._at, self._ended = "", 0, False
        self._line, self._counted_to = 1, 0

    def peek(self) -> str:
        """The next character that is not a space; empty at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._buffer(1)

    def records(self, header: Mapping[str, Any], depth: int) -> Iterator[Record]:
        """The records in the next value."""
        opener, place = self.peek(), self._place(self._at)
        if depth > limits.JSON_DEPTH:
            raise self._too_deep()
        # Stepping through a list gives each item its own line number.
        if opener == "[":
            header = {} if depth and header is NO_HEADER else header
            for _ in self._members("]"):
                yield from self.records(header, depth + 1)
        elif opener != "{":
            yield from unnest(self._value(), header, place)
        elif (value := self._value_within(_WHOLE_CHARACTERS)) is not _TOO_LARGE:
            yield from unnest(value, header, place)
        else:
            yield from self._large_object(header, place, depth)

    def _large_object(self, header: Mapping[str, Any], place: str, depth: int) -> Iterator[Record]:
        fields: dict[str, Any] = {}
        is_record = True
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self._invalid("Expecting a name in double quotes", self._at)
            key = self._value()
            self._expect(":")
            if holds_records(key, fields) and self.peek() in ("[", "{"):
                is_record = False
                yield from self.records(fields, depth + 1)
            else:
                fields[key] = self._value()
        if is_record:
            yield Record(fields, header, place)

    def _members(self, closer: str) -> Iterator[None]:
        self._at += 1
        while self.peek() != closer:
            yield
            if self.peek() != closer:
                self._expect(",")
        self._at += 1

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._invalid(f"Expecting '{character}'", self._at)
        self._at += 1

    def _value(self) -> Any:
        self.peek()
        for size in (_WHOLE_CHARACTERS, 8 * _WHOLE_CHARACTERS, limits.RECORD_CHARACTERS):
            if (value := self._value_within(size)) is not _TOO_LARGE:
                return value
        raise ChatError(
            f"{self._location}, {self._place(self._at)}: one value is over the limit of {limits.RECORD_CHARACTERS:,} "
            "characters. Put the messages in a list called `messages`, or one on each line."
        )

    def _value_within(self, size: int) -> Any:
        if not self._ended and len(self._text) - self._at < size:
            self._buffer(size + _WHOLE_CHARACTERS)
        start = self._at
        try:
            value, end = self._decode(self._text, start)
        except json.JSONDecodeError as error:
            cut_by_buffer = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
            if cut_by_buffer and not self._ended:
                return _TOO_LARGE
            raise self._invalid(error.msg, error.pos) from None
        except RecursionError:
            raise self._too_deep() from None
        except ValueError:
            raise self._invalid("A number is too long", start) from None
        if self._text.count("[", start, end) + self._text.count("{", start, end) > limits.JSON_DEPTH:
            self._check_depth(self._text[start:end])
        self._at = end
        return value

    def _check_depth(self, text: str) -> None:
        depth = 0
        for bracket in _NOT_BRACKETS.sub("", text):
            depth += 1 if bracket in "[{" else -1
            if depth > limits.JSON_DEPTH:
                raise self._too_deep()

    def _buffer(self, size: int) -> None:
        self._place(self._at)
        pieces = [self._text[self._at :]]
        length = len(pieces[0])
        while length < size and not self._ended:
            pieces.append(next(self._chunks, ""))
            length += len(pieces[-1])
            self._ended = not pieces[-1]
        self._text, self._at, self._counted_to = "".join(pieces), 0, 0

    def _place(self, position: int) -> str:
        self._line += self._text.count("\n", self._counted_to, position)
        self._counted_to = position
        return f"line {self._line}"

    def _invalid(self, reason: str, position: int) -> ChatError:
        return ChatError(
            f"{self._location}, {self._place(position)}: not valid JSON ({reason.removesuffix(' at')}). "
            "Mend that line, or export the chat again if the file was cut short."
        )

    def _too_deep(self) -> ChatError:
        return ChatError(
            f"{self._location}, {self._place(self._at)}: JSON is nested past the limit of {limits.JSON_DEPTH} levels. "
            "Check that this is a chat."
        )
