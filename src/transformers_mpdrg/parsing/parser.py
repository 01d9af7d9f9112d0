"""The discourse parser: reply links and threads for a chat."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..core.schema import Message
from .baselines import parser_links
from .live import LiveParser
from .network.labels import without_link
from .network.structure import StructureModel

if TYPE_CHECKING:
    from datasets import Dataset


class DiscourseParser:
    """Goes through a chat in order and links each message to an earlier one, or starts a thread."""

    def __init__(self, structure: StructureModel) -> None:
        self.structure = structure

    @classmethod
    def from_pretrained(cls, path: str | os.PathLike[str] | None = None, **hub_kwargs: Any) -> "DiscourseParser":
        """The parser in a folder, a checkpoint or a Hub repository. With no `path`, the shipped one."""
        return cls(StructureModel.from_pretrained(path, **hub_kwargs))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write `parser.safetensors` into `folder`."""
        self.structure.save_pretrained(folder)

    def __call__(self, chat: Any, overwrite_given: bool = False) -> "Dataset":
        """A new table with links, confidences and threads. `chat` is a table, or anything `load_chat` reads."""
        from ..chat.table import CHAT_FEATURES, table_from_rows

        extra = {
            name: kind for name, kind in (getattr(chat, "features", None) or {}).items() if name not in CHAT_FEATURES
        }
        features = CHAT_FEATURES.copy()
        features.update(extra if _is_table(chat) else {})
        return table_from_rows(self.stream(_rows(chat), overwrite_given), features)

    def stream(self, messages: Iterable[Mapping[str, Any]], overwrite_given: bool = False) -> Iterator[Message]:
        """Parse lazily, in bounded memory. Known threads and extra columns are kept, and by default given links."""
        return parser_links(map(without_link, messages) if overwrite_given else messages, self.structure)

    def live(self) -> LiveParser:
        """A parser for a chat that is still going on: its `add(message)` returns that message's row at once."""
        return LiveParser(self.structure)

    def train(self, chat: Any, epochs: float = 6, seed: int = 0) -> None:
        """Go on training, in place, on the chat's given links."""
        from .training.adaptation import train_structure

        train_structure(self.structure, _rows(chat), epochs, seed)

    def adapt(self, chat: Any, seed: int = 0) -> None:
        """Adapt to the chat in place, by EM on its text. It needs no links, and uses any that are given."""
        from .training.adaptation import adapt_to_chat

        adapt_to_chat(self.structure, _rows(chat), seed)


def _is_table(chat: Any) -> bool:
    columns = getattr(chat, "features", None) or {}
    return all(
        getattr(columns.get(name), "dtype", None) == "string" for name in ("conversation", "id", "speaker", "text")
    )


def _rows(chat: Any) -> Iterator[Mapping[str, Any]]:
    from ..chat.loading import read_messages

    if not _is_table(chat):
        return read_messages(chat)
    from ..chat.table import iter_rows

    return iter_rows(chat)
