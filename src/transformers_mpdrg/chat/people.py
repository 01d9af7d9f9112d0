"""The one place for the names that an export gives people. Readers fill it, and each message takes what it needs."""

from collections.abc import Iterable, Iterator

from ..core.schema import Message, NamedPerson
from .names import Form, NameIndex, Search, find_names

_LONGEST_NAME = 200
# Every message repeats its writer's names, and an export may give somebody a new one in each.
_MOST_NAMES = 20


class People:
    """Everybody whom an export lists or marks as mentioned, whether they wrote anything or not."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}
        self._index = NameIndex()

    def add(self, key: str, *names: str) -> None:
        """Note a person's names and handles. `key` is the `speaker` of their messages, or empty if that is unknown."""
        known = self._names.get(key, ())
        for name in [name.strip() for name in names if name not in known]:
            if not name or len(name) > _LONGEST_NAME:
                continue
            person = key.strip() or self._index.person(name) or name
            own = self._names.setdefault(person, [])
            if name not in own:
                self._index.add(person, name)
                if len(own) < _MOST_NAMES:
                    own.append(name)

    def describe(self, messages: Iterable[Message]) -> Iterator[Message]:
        """The messages, with `speaker_aliases` and `named_people` filled in where the source had none."""
        searches = [Search(self._index, (Form.WHOLE,))]
        for message in messages:
            if self._names:
                shown = message["speaker"], message["speaker_name"]
                aliases = [name for name in self._names.get(message["speaker"], ()) if name not in shown]
                message["speaker_aliases"] = message["speaker_aliases"] or aliases or None
                # A direct chat is called after its members, and a topic may be too.
                text = "\0".join((message["text"], message["conversation"], message["thread"] or ""))
                found = {text[start:end]: person for person, start, end in find_names(text, searches)}
                named = [NamedPerson(speaker=person, name=name) for name, person in found.items()]
                message["named_people"] = message["named_people"] or named or None
            yield message
