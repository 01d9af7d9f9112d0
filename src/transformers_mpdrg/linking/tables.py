"""From whatever a user gives as a chat to rows, and from linked rows to a table."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeGuard, cast

from ..chat.loading import Source, read_messages
from ..core.order import alternates
from ..core.schema import COLUMNS
from ..parsing.network.labels import Row

if TYPE_CHECKING:  # importing it takes seconds, which a file of messages need not pay
    from datasets import Dataset


def rows_of(chat: Source) -> Iterable[Row]:
    """A table's rows, or a stream from `read_messages`, as they are. Anything else is read."""
    if isinstance(chat, Iterator):
        first = list(islice(chat, 1))
        chat = chain(first, chat)
        if first and isinstance(first[0], Mapping) and first[0].keys() >= set(COLUMNS):
            return cast(Iterator[Row], chat)
    if not _is_table(chat):
        return read_messages(chat)
    from ..chat.table import iter_rows

    # Only a list can be linked out of order.
    return list(iter_rows(chat)) if alternates(iter_rows(chat.select_columns("conversation"))) else iter_rows(chat)


def linked_table(rows: Iterable[Row], chat: Source, *, has_candidates: bool) -> "Dataset":
    """A table of the `rows` that were parsed from `chat`, with any columns of its own."""
    from datasets import List, Value

    from ..chat.table import CHAT_FEATURES, table_from_rows

    features = CHAT_FEATURES.copy()
    if _is_table(chat):
        features.update({name: kind for name, kind in chat.features.items() if name not in CHAT_FEATURES})
    if has_candidates:
        features["reply_candidates"] = List({"id": Value("string"), "probability": Value("float64")})
    return table_from_rows(rows, features)


def _is_table(chat: Source) -> TypeGuard["Dataset"]:
    columns = getattr(chat, "features", None) or {}
    return all(
        getattr(columns.get(name), "dtype", None) == "string" for name in ("conversation", "id", "speaker", "text")
    )
