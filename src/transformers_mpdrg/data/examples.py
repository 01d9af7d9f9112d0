"""Builds training examples from a chat."""

import hashlib
import logging
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import tee
from typing import Any

from datasets import Dataset, Features, List, Value

from ..chat.errors import ChatError
from ..chat.loading import read_messages
from ..chat.privacy import without_private
from ..chat.table import iter_rows, table_from_rows
from ..core.errors import InputError
from ..core.schema import GIVEN
from ..core.windows import DEFAULT_WINDOW, NEW_THREAD, OUTSIDE_WINDOW, parent_positions, slide_window
from ..linking.candidates import by_column
from ..linking.links import link_messages
from ..linking.parser import DiscourseParser, is_parser_alone
from ..parsing.network.labels import without_link

logger = logging.getLogger(__name__)

MESSAGE_FEATURES = {
    "id": Value("string"),
    "index": Value("int64"),
    "speaker": Value("string"),
    "speaker_name": Value("string"),
    "speaker_aliases": List(Value("string")),
    "text": Value("string"),
    "time": Value("float64"),
    "reply_to": List(Value("string")),
    "reply_source": Value("string"),
    "thread": Value("string"),
}
EXAMPLE_FEATURES = Features(
    {
        "conversation": Value("string"),
        **MESSAGE_FEATURES,
        "reply_confidence": Value("float64"),
        "messages": List({**MESSAGE_FEATURES, "response": Value("string")}),
        "response": Value("string"),
        "addressee": Value("int16"),
        "gold_addressees": List(Value("int16")),
        "length": Value("int32"),
        "parsed": {"parser": Value("string"), "saw_link": Value("bool"), "log_probs": List(Value("float32"))},
    }
)
REQUIRED_COLUMNS = {
    *("conversation", "id", "index", "messages", "speaker", "response", "length"),
    *("addressee", "gold_addressees", "reply_source", "reply_confidence"),
}
PROCESSOR_COLUMNS = {"messages", "speaker", "response"}


def make_examples(
    chat: Any,
    window: int | None = None,
    *,
    first_labels: str | DiscourseParser | None = "parser",
    hide_given_links: bool | float = False,
    reply_chain_only: bool = False,
    include_private: bool = False,
) -> Dataset:
    """One example for each message that has something before it to answer, as a memory-mapped `Dataset`.

    Args:
        chat: A chat from `load_chat`, or anything that `load_chat` reads. Rows with `messages`, `speaker`, `response`
            and perhaps `addressee` give one example each.
        window: How many earlier messages make the context. Each is a candidate addressee. By default 8, or all the
            `messages` of such rows in a data set or a list.
        first_labels: What labels messages whose parent is unknown: `"parser"` (the shipped one), a `DiscourseParser`,
            `"previous"`, `"mention"` or None.
        hide_given_links: True, or a share from 0 to 1, treats given links as unknown. They remain in
            `gold_addressees`, which no gradient sees. In validation data they set alpha, the likelihood's weight and
            the best checkpoint.
        reply_chain_only: Keep of each window only the response's parent, its parent, and so on. A message with no
            parent in its window then gives no example.
        include_private: Use direct messages and private channels too. A model may repeat what it was trained on, so
            they are left out and counted, unless one is the whole chat.

    Each row is the target message, plus `messages` (its context), `response` (its text without a leading name),
    `addressee` (a position in `messages`; -1 starts a thread, -2 lies outside the window, null is unknown),
    `gold_addressees` (all given parents, in the same terms), `length` (in characters) and `parsed` (the parser's
    probabilities, which training uses as its prior without parsing again).
    """
    if not 0 <= hide_given_links <= 1:
        raise InputError(f"hide_given_links is {hide_given_links}. Give True, False or a share from 0 to 1.")
    window = _default_window(chat) if window is None else window
    messages = _messages(chat, include_private)
    if isinstance(first_labels, str):
        first_labels = DiscourseParser(rule=None if first_labels == "parser" else first_labels)
    name = parser_name(first_labels) if first_labels else None
    counts: Counter[object] = Counter()
    left_out: Counter[str] = Counter()

    def examples() -> Iterator[dict[str, Any]]:
        labelled = _labelled(messages, first_labels, float(hide_given_links))
        for example in _examples(labelled, window, reply_chain_only, left_out):
            counts.update(("all", example["addressee"]))
            if ranking := example.get("ranking"):
                log_probs = by_column(example["messages"], ranking)
                example["parsed"] = {
                    "parser": name,
                    "saw_link": example["reply_source"] == GIVEN,
                    "log_probs": log_probs,
                }
            yield example
        if not counts:
            raise ChatError(f"The chat gives no examples: {_why_none(left_out)}")

    dataset = table_from_rows(examples(), EXAMPLE_FEATURES)
    logger.info(
        f"{counts['all']:,} examples: {counts[NEW_THREAD]:,} start a thread, {counts[OUTSIDE_WINDOW]:,} answer a "
        f"message outside the window of {window}, {counts[None]:,} have no label"
    )
    return dataset


def as_examples(dataset: Dataset, name: str) -> Dataset:
    """`dataset` with the columns of `make_examples`, row for row. `name` is what an error calls it."""
    columns = set(dataset.column_names) if isinstance(dataset, Dataset) else set()
    if columns >= REQUIRED_COLUMNS:
        return dataset
    if not columns >= PROCESSOR_COLUMNS:
        raise InputError(
            f"{name} is not a set of examples. Build it with `make_examples(chat)`, or pass a `Dataset` with the "
            "columns messages, speaker, response and addressee."
        )
    examples = make_examples(dataset)
    if len(examples) != len(dataset):
        raise InputError(
            f"{len(dataset) - len(examples):,} rows of {name} have no messages, or a response that is only a name. "
            "Remove them."
        )
    return examples


def parser_name(parser: DiscourseParser) -> str:
    """A digest that changes with anything that the parser's network has learned."""
    structure = parser.structure
    digest = hashlib.sha256(repr((structure.vocabulary, structure.temperature, structure.new_thread_bias)).encode())
    for array in (structure.rarity, *(structure.weights[name] for name in sorted(structure.weights))):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _messages(chat: Any, include_private: bool) -> Iterator[Mapping[str, Any]]:
    is_table = isinstance(chat, Dataset) and {"conversation", "id", "kind", "reply_source"} <= set(chat.column_names)
    if not is_table:
        return read_messages(chat, include_private=include_private)
    return iter_rows(chat) if include_private else without_private(iter_rows(chat))


def _default_window(chat: object) -> int:
    """Contexts that the user has cut already stay whole."""
    rows: Iterable[object] = chat if isinstance(chat, list) else ()
    if isinstance(chat, Dataset) and set(chat.column_names) >= PROCESSOR_COLUMNS:
        rows = iter_rows(chat)
    contexts = (row["messages"] for row in rows if isinstance(row, Mapping) and row.keys() >= PROCESSOR_COLUMNS)
    return max((len(context) for context in contexts if context), default=DEFAULT_WINDOW)


def _labelled(
    messages: Iterable[Mapping[str, Any]], parser: DiscourseParser | None, hidden_share: float
) -> Iterator[dict]:
    def visible(message: Mapping[str, Any]) -> Any:
        draw = zlib.crc32(f"{message['conversation']}/{message['id']}".encode()) / 2**32
        hidden = message["reply_source"] == GIVEN and message["kind"] != "system" and draw < hidden_share
        return without_link(message) if hidden else message

    originals, to_label = tee(messages)
    shown = map(visible, to_label)
    labelled = _linked(shown, parser) if parser else shown
    for index, (original, message) in enumerate(zip(originals, labelled, strict=True)):
        yield {
            **message,
            "index": index,
            "thread": original["thread"],
            "gold": original["reply_to"] if original["reply_source"] == GIVEN else None,
        }


def _linked(messages: Iterable[Mapping[str, Any]], parser: DiscourseParser) -> Iterator[Mapping[str, Any]]:
    """Fill in the unknown links. Where the parser alone does so, each message keeps its whole `ranking`."""
    if not is_parser_alone(parser):
        return parser.stream(messages, keep_predicted=True)
    originals, copies = tee(messages)
    ranked = zip(originals, parser.rank(copies), strict=True)
    return link_messages(
        (({**message, "ranking": ranking}, ranking) for message, ranking in ranked), keep_predicted=True
    )


def _reply_chain(example: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    chain, wanted = [], example["reply_to"]
    for message in reversed(example["messages"]):
        if message["id"] in (wanted or ()):
            chain.append(message)
            wanted = message["reply_to"]
    return chain[::-1]


def _examples(
    messages: Iterable[Mapping[str, Any]], window: int, chain_only: bool, left_out: Counter[str]
) -> Iterator[dict[str, Any]]:
    for example in slide_window(messages, window):
        if not example["messages"] or not example["response"].strip():
            continue
        if example.get("is_target") is False:
            left_out["context only"] += 1
            continue
        context = example["messages"] = _reply_chain(example) if chain_only else example["messages"]
        if not context:
            left_out["no chain"] += 1
            continue
        parents = parent_positions(context, example["reply_to"])
        example["addressee"] = parents[-1] if parents else None
        example["gold_addressees"] = parent_positions(context, example["gold"])
        example["length"] = len(example["response"]) + sum(len(message["text"]) + 20 for message in context)
        yield example


def _why_none(left_out: Counter[str]) -> str:
    if left_out["no chain"]:
        return "reply_chain_only needs a parent in the window, and no message has one. Drop it, or give first_labels."
    if left_out["context only"]:
        return (
            "every message that could be a reply is context only, as placeholders and a corpus's contexts are. "
            "Check that the chat has its responses, and that `is_target` is true for them."
        )
    return (
        "a reply needs an earlier message in its conversation, and no conversation has two messages with text. "
        "Check that the `conversation` column groups messages that belong together."
    )
