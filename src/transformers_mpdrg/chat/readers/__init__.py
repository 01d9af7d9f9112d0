"""One module a format. Where two could claim a record, the earlier in `READERS` has it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from ...core.schema import Message
from ..documents import Document
from ..ordering import Order
from ..records import Record
from . import convokit, discord, hu, irc, matrix, molweni, slack, tables, telegram, udc, whatsapp


@dataclass(frozen=True)
class Reader:
    """A format: how to read it, and how to know it by a record or by a line of text."""

    name: str
    read: Callable[[Document], Iterator[Message]]
    order: Order
    knows_record: Callable[[Record], bool] = lambda record: False
    knows_line: Callable[[str], bool] = lambda line: False
    # Documents that give the same value hold parts of one conversation.
    part_of: Callable[[Document], Hashable] = lambda document: document


READERS = {
    reader.name: reader
    for reader in (
        Reader("slack", slack.read, Order.BY_TIME, slack.knows_record, part_of=slack.channel_of),
        Reader("discord", discord.read, Order.BY_TIME, discord.knows_record, part_of=discord.channel_of),
        Reader("telegram", telegram.read, Order.EITHER_WAY, telegram.knows_record),
        Reader("matrix", matrix.read, Order.EITHER_WAY, matrix.knows_record),
        Reader("whatsapp", whatsapp.read, Order.FINAL, knows_line=whatsapp.knows_line),
        Reader("irc", irc.read, Order.FINAL, knows_line=irc.knows_line),
        Reader("hu", hu.read, Order.FINAL, hu.knows_record),
        Reader("udc", udc.read, Order.FINAL, udc.knows_record),
        Reader("molweni", molweni.read, Order.FINAL, molweni.knows_record),
        Reader("convokit", convokit.read, Order.TREE, convokit.knows_record),
        Reader("jsonl", tables.read, Order.AS_WRITTEN, tables.is_our_own),
        Reader("table", tables.read, Order.EITHER_WAY),
    )
}
