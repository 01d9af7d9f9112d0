"""One module a format. Where two could claim a record, the earlier in `READERS` has it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from ...core.schema import Message
from ..documents import Document
from ..ordering import Order
from ..records import Record
from ..sources import ChatFile
from . import (
    convokit,
    discord,
    google_chat,
    hu,
    irc,
    matrix,
    mattermost,
    messenger,
    molweni,
    slack,
    tables,
    teams,
    telegram,
    udc,
    whatsapp,
    zulip,
)


@dataclass(frozen=True)
class Reader:
    """A format: how to read it, and how to know it. Put one in `READERS`, and every function that reads a chat uses it.

    ```python
    READERS["notes"] = Reader("notes", read_notes, knows_record=lambda record: "note" in record.fields)
    ```

    Args:
        name: What `format=` and the summary call it.
        read: Yields a document's messages, made with `new_message`. Ids, links and order are checked afterwards.
        order: What the format promises about the order of its messages.
        knows_record: Whether a JSON object or a table's row is in this format.
        knows_line: Whether a line of a text log is in this format.
        part_of: Documents that give the same value are read together, so a conversation may span them.
        is_companion: Whether a file belongs to such an export but holds no messages, as a user list does.
        attachments: The files and folders, from a document's own folder, that hold what people sent in the chat.
        has_bridges: Whether to look for bots that relay others as `<name> text`. It needs an order other than `FINAL`.
    """

    name: str
    read: Callable[[Document], Iterator[Message]]
    order: Order = Order.EITHER_WAY
    knows_record: Callable[[Record], bool] = lambda record: False
    knows_line: Callable[[str], bool] = lambda line: False
    part_of: Callable[[Document], Hashable] = lambda document: document
    is_companion: Callable[[ChatFile], bool] = lambda file: False
    attachments: Callable[[Document], Iterable[str]] = lambda document: ()
    has_bridges: bool = False


_READERS = (
    Reader(
        "slack",
        slack.read,
        Order.BY_TIME,
        slack.knows_record,
        part_of=slack.channel_of,
        is_companion=slack.is_companion,
        attachments=slack.attachments,
        has_bridges=True,
    ),
    Reader(
        "discord",
        discord.read,
        Order.BY_TIME,
        discord.knows_record,
        part_of=discord.channel_of,
        attachments=discord.attachments,
        has_bridges=True,
    ),
    Reader(
        "telegram",
        telegram.read,
        Order.EITHER_WAY,
        telegram.knows_record,
        attachments=telegram.attachments,
        has_bridges=True,
    ),
    Reader(
        "matrix", matrix.read, Order.EITHER_WAY, matrix.knows_record, attachments=matrix.attachments, has_bridges=True
    ),
    Reader("whatsapp", whatsapp.read, Order.FINAL, knows_line=whatsapp.knows_line, attachments=whatsapp.attachments),
    Reader("irc", irc.read, Order.FINAL, knows_line=irc.knows_line, is_companion=irc.is_companion),
    Reader(
        "messenger",
        messenger.read,
        Order.BY_TIME,
        messenger.knows_record,
        part_of=messenger.chat_of,
        attachments=messenger.attachments,
    ),
    # Graph gives a channel in pages, and each thread's replies in pages of their own.
    Reader("teams", teams.read, Order.BY_TIME, teams.knows_record, part_of=lambda document: "teams"),
    Reader(
        "google_chat",
        google_chat.read,
        Order.BY_TIME,
        google_chat.knows_record,
        is_companion=google_chat.is_companion,
        attachments=google_chat.attachments,
    ),
    Reader(
        "zulip",
        zulip.read,
        Order.BY_TIME,
        zulip.knows_record,
        part_of=lambda document: document.folder,
        is_companion=zulip.is_companion,
        attachments=zulip.attachments,
        has_bridges=True,
    ),
    Reader(
        "mattermost",
        mattermost.read,
        Order.BY_TIME,
        mattermost.knows_record,
        attachments=mattermost.attachments,
        has_bridges=True,
    ),
    Reader("hu", hu.read, Order.FINAL, hu.knows_record),
    Reader("udc", udc.read, Order.FINAL, udc.knows_record),
    Reader("molweni", molweni.read, Order.FINAL, molweni.knows_record),
    Reader("convokit", convokit.read, Order.TREE, convokit.knows_record, is_companion=convokit.is_companion),
    Reader("jsonl", tables.read, Order.AS_WRITTEN, tables.is_our_own),
    Reader("table", tables.read, Order.EITHER_WAY),
)
READERS = {reader.name: reader for reader in _READERS}
