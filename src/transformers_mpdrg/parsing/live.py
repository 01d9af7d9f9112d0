"""Parsing a chat as it happens, one message at a time."""

from copy import copy
from typing import NamedTuple, cast

from ..core.errors import InputError
from ..core.messages import as_row
from ..core.schema import Message, new_message
from .network.decoding import Decoder
from .network.labels import Row, is_system
from .network.links import ThreadNamer, link_message
from .network.structure import MessageEncoder, StructureModel, new_decoder, system_ranking
from .network.text import ConversationReader

_REMEMBERED_MESSAGES = 10_000  # of each channel, for given links that reach far back


class _Channel(NamedTuple):
    reader: ConversationReader
    decoder: Decoder
    threads: ThreadNamer


class LiveParser:
    """Links each message as it arrives, in bounded memory. A row is final: no later message changes its thread.

    Args:
        structure: The model. Training it afterwards does not change this parser.
        max_channels: How many conversations to follow at once. One that has been idle for longest starts afresh.
    """

    def __init__(self, structure: StructureModel, max_channels: int = 1000) -> None:
        self._structure = copy(structure)
        self._chat = MessageEncoder(structure)
        self._max_channels = max_channels
        self._channels: dict[str, _Channel] = {}  # the one idle for longest first
        self._count = 0

    def add(self, message: Row) -> Message:
        """The row of the next message, with its link, confidence and thread.

        Args:
            message: A mapping with `speaker` and `text`, and any other columns of the message table. Messages of
                different `conversation`s may alternate. The `id` is by default the number of messages before it.
        """
        row = as_row(message, self._count)
        defaults = new_message("", row["id"], row["speaker"], "")
        conversation = "" if row.get("conversation") is None else str(row["conversation"])
        row = {**defaults, **row, "conversation": conversation, "text": row.get("text") or ""}
        channel = self._channel(conversation)
        if row["id"] in channel.threads:
            raise InputError(f"Two messages have the id {row['id']!r}. Give each its own, or leave all ids out.")
        ranking = system_ranking() if is_system(row) else channel.decoder.rank_now(channel.reader.read(row))
        self._count += 1
        return cast(Message, link_message(row, ranking, channel.threads))

    def _channel(self, conversation: str) -> _Channel:
        channel = self._channels.pop(conversation, None)
        if channel is None:
            decoder = new_decoder(self._structure)
            channel = _Channel(self._chat.new_conversation(), decoder, ThreadNamer(_REMEMBERED_MESSAGES))
        self._channels[conversation] = channel
        if len(self._channels) > self._max_channels:
            del self._channels[next(iter(self._channels))]
        return channel
