"""The `reply-parsing` pipeline."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from ..core.errors import InputError
from ..core.messages import as_row, given_id, given_links, refuse_repeated_ids
from ..linking.parser import DiscourseParser
from ..parsing.network.labels import given_parents
from .base import AddresseePipeline
from .planning import shipped_structure


class ReplyParsingPipeline(AddresseePipeline):
    """Links each message of a chat to the one it answers. With no model, the shipped parser does so alone.

    Examples:
        >>> parse = pipeline("reply-parsing")
        >>> chat = [{"speaker": "ana", "text": "wifi drops"}, {"speaker": "bo", "text": "ana: which card?"}]
        >>> parse(chat)[1]["reply_to"]
        [0]
    """

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **options: Any) -> Any:
        """Parse chats. Given links are kept.

        Args:
            inputs: One chat (messages, or a dict with `messages`), a list of chats, or any other iterable of chats,
                which is parsed lazily.
            batch_size: How many chats are scored together.
            options: `prior`, `likelihood_weight`, `prune_top_k` and `prune_mass`, as for `ModelRanker`.

        Returns:
            For each chat, a dict for each message, in order: `id`, `reply_to` (a list of ids, empty where a thread
            starts), `reply_source`, `reply_confidence` and `thread`.
        """
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            return self._run(inputs, True, batch_size, options)
        rest = iter(inputs)
        first = list(islice(rest, 1))
        is_single = not first or (isinstance(first[0], Mapping) and "messages" not in first[0])
        if not isinstance(inputs, list | tuple):
            inputs = (item for part in (first, rest) for item in part)
        return self._run(inputs, is_single, batch_size, options)

    def preprocess(self, chat: Any) -> tuple[list[Any], list[dict[str, Any]]]:
        """The caller's messages, and the same as rows of the message table."""
        given = chat.get("messages") if isinstance(chat, Mapping) else chat
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError('A chat is a list of dicts, each with a "speaker" and a "text".')
        messages = list(given)
        rows = [as_row(message, position) for position, message in enumerate(messages)]
        refuse_repeated_ids(rows)
        return messages, rows

    def _forward(self, chats: list[tuple[list[Any], list[dict[str, Any]]]], **options: Any) -> list[tuple[list, list]]:
        together = [
            {**row, "conversation": (number, row.get("conversation"))}
            for number, (_, rows) in enumerate(chats)
            for row in rows
        ]
        if self.has_model:
            parser = DiscourseParser(model=self.model, processor=self.processor, **options)
        else:
            parser = DiscourseParser(shipped_structure(), **options)
        linked = parser.stream(together)
        return [(messages, list(islice(linked, len(messages)))) for messages, _ in chats]

    def postprocess(self, output: tuple[list[Any], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """Put the caller's own ids back."""
        ids, results = {}, []
        for position, (message, row) in enumerate(zip(*output, strict=True)):
            ids[row["id"]] = given_id(message, position)
            predicted = given_parents(message) is None
            links = [ids[parent] for parent in row["reply_to"]] if predicted else given_links(message)
            told = {name: row[name] for name in ("reply_source", "reply_confidence", "thread")}
            results.append({"id": ids[row["id"]], "reply_to": links, **told})
        return results
