"""Parsing a chat as it happens, one message at a time."""

from typing import NamedTuple, cast

import numpy as np

from ..core.errors import InputError
from ..core.messages import as_row
from ..core.schema import Message, new_message
from .network.decoding import Decoder, Ranking
from .network.labels import Row, is_system
from .network.links import ThreadNamer, link_message
from .network.structure import StructureModel
from .network.text import ConversationReader

_REMEMBERED_MESSAGES = 10_000  # of each channel, for given links that reach far back


class _Channel(NamedTuple):
    reader: ConversationReader
    decoder: Decoder
    threads: ThreadNamer


class LiveParser:
    def __init__(self, structure: StructureModel, max_channels: int = 1000) -> None:
        self._structure = structure
        self._max_channels = max_channels
        self._channels: dict[str, _Channel] = {}
        self._count = 0

    def add(self, message: Row) -> Message:
        """The row of the next message, with its link, confidence and thread."""
        row = as_row(message, self._count)
        defaults = new_message(str(row.get("conversation") or ""), row["id"], row["speaker"], row.get("text") or "")
        row = {**defaults, **row, "conversation": defaults["conversation"]}
        model = self._structure
        channel = self._channels.pop(row["conversation"], None) or _Channel(
            ConversationReader({word: number for number, word in enumerate(model.vocabulary, 2)}),
            Decoder(model.weights, model.rarity, (model.temperature, model.new_thread_bias)),
            ThreadNamer(_REMEMBERED_MESSAGES),
        )
        self._channels[row["conversation"]] = channel
        if len(self._channels) > self._max_channels:
            del self._channels[next(iter(self._channels))]
        if row["id"] in channel.threads:
            raise InputError(f"Two messages have the id {row['id']!r}. Give each its own, or leave all ids out.")
        ranking = Ranking([], np.zeros(1, np.float32))
        if not is_system(row):
            channel.decoder.add(channel.reader.read(row))
            (ranking,) = channel.decoder.finish()
        self._count += 1
        return cast(Message, link_message(row, ranking, channel.threads))
