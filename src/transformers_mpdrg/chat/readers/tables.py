"""One message a record: our own JSON Lines, tables with the usual column names, and nested `messages` lists."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.schema import MESSAGE, SYSTEM, Message, new_message
from ...core.versions import FORMAT_VERSION
from ..columns import header_splits, is_header, match_columns, plain_key
from ..documents import Document
from ..errors import ChatError
from ..records import NO_HEADER, Record
from .common.fields import as_list, as_object, as_text, first_text, joined_parts
from .common.times import TimeReader

_NO_VALUE = frozenset(("", "nan", "null", "none", "na", "n/a", "#n/a", "<na>", "\\n", "-"))
_BOOLEANS = dict.fromkeys(("true", "1", "yes", "y", "t", ""), True) | dict.fromkeys(
    ("false", "0", "no", "n", "f"), False
)
_NOT_SPEAKERS = ("system", "developer", "tool", "function")
_WHOLE_NUMBER = re.compile(r"-?\d+\.00?")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+[eE]\+\d\d")
_PLACEHOLDERS = {"toolcalls": "[tool call]", "functioncall": "[tool call]", "attachments": "[file]", "files": "[file]"}
_SHAPES_REMEMBERED = 1000


def is_our_own(record: Record) -> bool:
    """Whether `mpdrg` wrote this record."""
    return {"conversation", "speaker", "text", "reply_source"} <= record.fields.keys()


def knows_record(record: Record, chosen: Mapping[str, str]) -> bool:
    """Whether a record has a speaker and a text."""
    return {"speaker", "text"} <= match_columns(record.fields, chosen).keys()


def missing_columns(document: Document, record: Record) -> ChatError:
    """The error for a record that lacks a speaker or a text."""
    _check_version(document, record)
    if "" in record.fields and len(record.fields) == 1:
        return document.error(record.place, "a message must be an object with `speaker` and `text`. Mend or remove it.")
    found = match_columns(record.fields, document.context.columns)
    lists = [key for key, value in record.fields.items() if as_list(value) and as_object(value[0])]
    if lists and "text" not in found and "speaker" not in found:
        return document.error(
            record.place, f"no speaker or text. If {lists[0]!r} holds the chat, rename it `messages`."
        )
    chosen = [column for column, name in document.context.columns.items() if name]
    missing = [column for column in dict.fromkeys(("speaker", "text", *chosen)) if column not in found]
    return document.error(
        record.place,
        f"no column for {' or '.join(missing)} among {', '.join(map(str, record.fields))[:300] or 'none'}. "
        f"Add it, or name it with {' '.join(f'--column {column}=NAME' for column in missing)}.",
    )


def has_header(document: Document) -> bool:
    """Whether a text file has a header row that we can use, with rows below it or not."""
    return any(is_header(names, document.context.columns) for names in _possible_headers(document))


def missing_header(document: Document) -> ChatError | None:
    """The error for a text file whose header names some columns we know, but not all that we need."""
    for names in _possible_headers(document):
        if len(names) > 1 and match_columns(names, document.context.columns):
            return missing_columns(document, Record(dict.fromkeys(names), NO_HEADER, "header"))
    return None


def _possible_headers(document: Document) -> Iterator[list[str]]:
    return (names for line in document.first_lines()[:5] for _, names in header_splits(line))


def read(document: Document) -> Iterator[Message]:
    """One message a record. A record with its own list of messages is a conversation."""
    table = _Table(document)
    record = None
    for record in document.records():
        if message := table.message(record):
            yield message
    if record is None and document.first_lines() and not has_header(document):
        raise missing_header(document) or document.error("line 1", "no header row. Name the columns with --column.")
    if record is not None and (table.unseen_columns or not table.positions):
        raise missing_columns(document, record)


class _Table:
    def __init__(self, document: Document) -> None:
        self._document, self._chosen = document, document.context.columns
        self._shapes: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self._times = TimeReader(document.location, document.context, self._all_stamps)
        self._header, self._conversation = NO_HEADER, document.name
        self._list_names: Counter[str] = Counter()
        self.positions: Counter[str] = Counter()
        self.unseen_columns = {column for column, name in self._chosen.items() if name}
        self._is_csv = document.is_sheet

    def message(self, record: Record) -> Message | None:
        fields, header, place = record
        keys = self._keys(fields)
        if "format_version" in fields:
            _check_version(self._document, record)
        values = {column: fields[names[0]] for column, names in keys.items()}
        speaker, speaker_name = _speaker(fields, keys)
        if not speaker and _is_column(values.get("speaker")):
            raise self._document.error(place, "the speaker is a whole column. Give one record for each message.")
        is_preamble = not self.positions and keys.keys().isdisjoint(("speaker", "text")) and "" not in fields
        if is_preamble or (self._is_csv and not speaker and not values.get("text") and not values.get("kind")):
            self._document.context.count("rows with neither speaker nor text skipped")
            return None
        role = first_text(fields, "role", "from") if "value" in fields else as_text(fields.get("role"))
        is_system = as_text(values.get("kind")).strip().lower() == SYSTEM
        is_system = is_system or (role in _NOT_SPEAKERS and "speaker" not in fields)
        placeholder = "" if values.get("text") else _placeholder(fields)
        if ("speaker" not in keys and not is_system) or ("text" not in keys and not placeholder):
            raise missing_columns(self._document, record)
        if "text" in keys and not values["text"] and not placeholder:
            self._document.context.count("messages with no text")
        if header is not self._header:
            self._header, self._conversation = header, self._list_name(header)
        conversation = self._key(values.get("conversation"), place) or self._conversation
        if not speaker and not is_system:
            self._document.context.count("messages with no speaker")
        # Links in a table without ids can only mean its rows' positions.
        id = self._key(values.get("id"), place) or (str(self.positions[conversation]) if "reply_to" in keys else "")
        self.positions[conversation] += 1
        message = new_message(
            conversation,
            id,
            speaker,
            placeholder or _text(values.get("text")),
            speaker_name=speaker_name,
            time=self._times.read(_stamp(fields, keys), place) if "time" in keys else None,
            kind=SYSTEM if is_system else MESSAGE,
            reply_to=self._parents(values.get("reply_to"), place),
            thread=self._key(values.get("thread"), place) or None,
            is_target=self._is_target(values.get("is_target"), place) and not placeholder,
        )
        if message["reply_to"] is not None:
            self._add_prediction(message, values, place)
        return message

    def _keys(self, fields: Mapping[str, Any]) -> dict[str, list[str]]:
        shape = tuple(fields)
        if shape not in self._shapes:
            if len(self._shapes) > _SHAPES_REMEMBERED:
                self._shapes.clear()
            self._shapes[shape] = match_columns(shape, self._chosen)
            self.unseen_columns -= self._shapes[shape].keys()
        return self._shapes[shape]

    def _all_stamps(self) -> Iterator[Any]:
        for fields, _, _ in self._document.records():
            if "time" in (keys := self._keys(fields)):
                yield _stamp(fields, keys)

    def _list_name(self, header: Mapping[str, Any]) -> str:
        keys = self._keys(header)
        own = first_text(header, *keys.get("conversation", ()), *keys.get("id", ()), "name", "title")
        name = own or self._document.name
        self._list_names[name] += 1
        return name if self._list_names[name] == 1 else f"{name}/{self._list_names[name]}"

    def _key(self, value: Any, place: str) -> str:
        """An id as text, the same whether it was stored as 7, 7.0 or "7"."""
        if value is None:
            return ""
        text = as_text(value.get("id", value.get("name")) if isinstance(value, dict) else value)
        text = text.strip()
        if (self._is_csv and _ROUNDED_NUMBER.fullmatch(text)) or (isinstance(value, float) and abs(value) > 2**53):
            raise self._document.error(place, f"the id {value} has lost digits to rounding. Export ids as text.")
        return text.partition(".")[0] if self._is_csv and _WHOLE_NUMBER.fullmatch(text) else text

    def _parents(self, value: Any, place: str) -> list[str] | None:
        if isinstance(value, str) and value.strip().startswith("[") and value.strip().endswith("]"):
            value = re.findall(r"""[^\s,'"]+""", value.strip()[1:-1])
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, list | tuple):
            parents = [parent for item in value if (parent := self._key(item, place))]
            return parents if parents or not value else None
        parent = self._key(value, place)
        return None if parent.lower() in _NO_VALUE else [parent]

    def _is_target(self, value: Any, place: str) -> bool:
        if isinstance(value, bool):
            return value
        answer = _BOOLEANS.get(as_text(value).strip().lower())
        if answer is None:
            raise self._document.error(place, f"is_target is {as_text(value)[:40]!r}. Write true or false.")
        return answer

    def _add_prediction(self, message: Message, values: Mapping[str, Any], place: str) -> None:
        if source := as_text(values.get("reply_source")).strip():
            message["reply_source"] = source
        elif message["kind"] == SYSTEM:
            message["reply_source"] = None
        text = as_text(values.get("reply_confidence")).strip()
        if text.lower() in _NO_VALUE:
            return
        try:
            confidence = float(text.replace(",", "."))
        except ValueError:
            confidence = -1.0
        if not 0 <= confidence <= 1.001:
            raise self._document.error(place, f"reply_confidence is {text[:40]!r}. Write a number from 0 to 1.")
        message["reply_confidence"] = confidence


def _check_version(document: Document, record: Record) -> None:
    version = as_text(record.fields.get("format_version")).strip()
    if version not in ("", str(FORMAT_VERSION)):
        raise document.error(
            record.place,
            f"format_version is {version[:20]}, and this release reads {FORMAT_VERSION}. Upgrade transformers-mpdrg.",
        )


def _speaker(fields: Mapping[str, Any], keys: Mapping[str, list[str]]) -> tuple[str, str]:
    """The speaker's key and name. Either may be in an object, as in `"author": {"id": 7, "name": "Ana"}`."""
    speaker = name = ""
    for key in keys.get("speaker", ()):
        value = fields[key]
        if isinstance(value, dict):
            name = first_text(value, "display_name", "nickname", "name", "username")
            value = first_text(value, "id") or name
        if speaker := as_text(value).strip():
            break
    return speaker, name or first_text(fields, *keys.get("speaker_name", ())).strip()


def _is_column(value: Any) -> bool:
    """A list, or the object keyed by row number that pandas writes by default."""
    return isinstance(value, list) or (isinstance(value, dict) and str(next(iter(value), "")).isdigit())


def _text(value: Any) -> str:
    if isinstance(value, dict):
        value = first_text(value, "text", "body", "content") or value.get("parts") or json.dumps(value, default=str)
    if isinstance(value, list):
        # Arrow gives every part every key, so an image has a null `text`.
        parts = [{k: v for k, v in part.items() if v is not None} if isinstance(part, dict) else part for part in value]
        return "\n".join(joined_parts([part]) for part in parts)
    return as_text(value)


def _placeholder(fields: Mapping[str, Any]) -> str:
    present = {plain_key(key) for key, value in fields.items() if isinstance(value, str | list | dict) and value}
    return next((label for key, label in _PLACEHOLDERS.items() if key in present), "")


def _stamp(fields: Mapping[str, Any], keys: Mapping[str, list[str]]) -> Any:
    """The time, joined with the date where that has a column of its own."""
    names = keys["time"]
    stamp = fields[names[0]]
    if len(names) > 1 and re.match(r"\s*\d\d?[:.]\d\d(?!\d)(?![./-]\d{4})", as_text(stamp)):
        return f"{as_text(fields[names[-1]])} {stamp}" if plain_key(names[-1]) == "date" else fields[names[1]]
    return stamp
