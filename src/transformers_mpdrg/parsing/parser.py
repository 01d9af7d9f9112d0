"""The discourse parser: reply links and threads for a chat."""

import logging
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..core.schema import Message
from .baselines import parser_links
from .live import LiveParser
from .network.labels import Row, without_link
from .network.structure import StructureModel
from .replaced import link_and_report

if TYPE_CHECKING:
    from datasets import Dataset

Chat = Any  # a table, or anything that `load_chat` reads

logger = logging.getLogger(__name__)


class DiscourseParser:
    """Goes through a chat in order and links each message to an earlier one, or starts a thread.

    Args:
        structure: The model that ranks each message's candidates.
    """

    def __init__(self, structure: StructureModel) -> None:
        self.structure = structure

    @classmethod
    def from_pretrained(cls, path: str | os.PathLike[str] | None = None, **hub_kwargs: Any) -> "DiscourseParser":
        """Load a parser.

        Args:
            path: A folder, a checkpoint or a Hub repository. With none, the shipped parser.
            hub_kwargs: For `hf_hub_download`, such as `revision`.
        """
        return cls(StructureModel.from_pretrained(path, **hub_kwargs))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write `parser.safetensors` into `folder`."""
        self.structure.save_pretrained(folder)

    def __call__(self, chat: Chat, overwrite_given: bool = False) -> "Dataset":
        """A new table with links, confidences and threads.

        Args:
            chat: A table, or anything that `load_chat` reads.
            overwrite_given: Predict the given links too.
        """
        from ..chat.table import CHAT_FEATURES, table_from_rows

        features = CHAT_FEATURES.copy()
        if _is_table(chat):
            features.update({name: kind for name, kind in chat.features.items() if name not in CHAT_FEATURES})
        return table_from_rows(self.stream(_rows(chat), overwrite_given), features)

    def stream(self, messages: Iterable[Row], overwrite_given: bool = False) -> Iterator[Message]:
        """Parse lazily, in bounded memory. It reads up to 800 messages ahead; `live` reads none.

        Known threads and extra columns are kept. If predicted links of the input change, a warning is logged.

        Args:
            messages: Rows with at least `id`, `speaker` and `text`, one conversation after another.
            overwrite_given: Predict the given links too.
        """

        def link(rows: Iterable[Row]) -> Iterator[Message]:
            return parser_links(map(without_link, rows) if overwrite_given else rows, self.structure)

        return link_and_report(link, messages, logger.warning)

    def live(self) -> LiveParser:
        """A parser for a chat that is still going on: its `add(message)` returns that message's row at once."""
        return LiveParser(self.structure)

    def train(self, chat: Chat, epochs: float = 6, seed: int = 0) -> None:
        """Go on training, in place, on a chat's given links and known threads.

        Args:
            chat: A table, or anything that `load_chat` reads.
            epochs: Passes over it.
            seed: The same seed gives the same parser.
        """
        from .training.training import train_structure

        train_structure(self.structure, _rows(chat), epochs, seed)


def _is_table(chat: Chat) -> bool:
    columns = getattr(chat, "features", None) or {}
    return all(
        getattr(columns.get(name), "dtype", None) == "string" for name in ("conversation", "id", "speaker", "text")
    )


def _rows(chat: Chat) -> Iterator[Row]:
    from ..chat.loading import read_messages

    if not _is_table(chat):
        return read_messages(chat)
    from ..chat.table import iter_rows

    return iter_rows(chat)
