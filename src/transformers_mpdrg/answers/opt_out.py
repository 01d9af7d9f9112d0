"""Marks the messages of people who want no part in an export or a memory."""

import warnings
from collections.abc import Iterable, Iterator

from ..core.errors import InputError
from ..parsing.network.labels import Row


def comparable_names(names: str | Iterable[str]) -> set[str]:
    """Names as people type them, without regard to letter case, spaces around them or a leading `@`.

    Args:
        names: One name, or several.
    """
    listed = [names] if isinstance(names, str) else names
    return {str(name).strip().removeprefix("@").casefold() for name in listed}


def names_of(message: Row) -> set[str]:
    """The key and the display name of a message's writer, in the form in which names are compared.

    Args:
        message: A row of the message table.
    """
    return comparable_names(name for name in (message.get("speaker"), message.get("speaker_name")) if name)


class OptOuts:
    """The people to leave out.

    Args:
        speakers: Their keys or display names.
    """

    def __init__(self, speakers: str | Iterable[str] = ()) -> None:
        self.names = comparable_names(speakers)
        self._unmatched = set(self.names)
        self._writers: set[str] = set()

    def mark(self, messages: Iterable[Row]) -> Iterator[Row]:
        """Stream a chat with `"excluded": True` on their messages, which the parser needs in order to link the others.

        Args:
            messages: Rows of the message table.
        """
        for message in messages:
            if self._unmatched:
                self._writers.add(message.get("speaker_name") or message.get("speaker") or "")
            if self.names and (matches := self.names & names_of(message)):
                self._unmatched -= matches
                self.names |= comparable_names(message["speaker"])  # so that a new display name brings nobody back
                yield {**message, "excluded": True}
            else:
                yield message

    def check_names(self) -> None:
        """Refuse a name that is only part of a writer's, and warn of a stranger's. Either could leave somebody in."""
        for name in sorted(self._unmatched):
            if meant := sorted(writer for writer in self._writers if name in writer.casefold().split()):
                choices = " or ".join(map(repr, meant[:5]))
                raise InputError(
                    f"Nobody called {name!r} wrote in this chat. To exclude {choices}, give the whole name."
                )
            warnings.warn(f"Nobody called {name!r} wrote in this chat. Check the name to exclude.", stacklevel=2)
