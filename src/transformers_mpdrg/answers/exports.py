"""Turns a chat's threads into data: dialogues to fine-tune on, documents to index, and questions that got no reply."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from datasets import Dataset, Features, List, Value

from ..chat.loading import read_messages
from ..chat.pseudonyms import with_pseudonyms
from ..chat.table import CHAT_FEATURES, table_from_rows
from ..linking.parser import DiscourseParser
from ..parsing.network.labels import Row
from .cues import confirms, offers_no_help
from .opt_out import OptOuts
from .questions import Question, find_questions, unanswered_questions
from .threads import Post, find_threads

Export = Callable[[Iterable[Row], float], Iterator[Row]]

# A dialogue ends here. Otherwise one endless, branching thread would be written out again for each of its branches.
MAX_REPLIES = 50

_TEXT = Value("string")
SFT_FEATURES = Features(
    {"messages": List({"role": _TEXT, "content": _TEXT}), "conversation": _TEXT, "thread": _TEXT, "ids": List(_TEXT)}
)
DOCUMENT_FEATURES = Features(
    {
        "conversation": _TEXT,
        "thread": _TEXT,
        "text": _TEXT,
        "ids": List(_TEXT),
        "speakers": List(_TEXT),
        "start_time": Value("float64"),
        "end_time": Value("float64"),
    }
)


def export_sft(
    chat: Any, *, min_confidence: float = 0.0, exclude_speakers: str | Iterable[str] = (), **options: Any
) -> Dataset:
    """One dialogue for each path from a question to its answers, for supervised fine-tuning.

    Example:
        >>> dialogues = export_sft("export.zip", pseudonyms=True)
        >>> tokenizer.apply_chat_template(dialogues[0]["messages"])

    Args:
        chat: Anything that `load_chat` reads. Missing links are predicted.
        min_confidence: A predicted link that is less sure than this is cut.
        exclude_speakers: The keys or display names of people to leave out.
        options: As for `load_chat`, such as `pseudonyms`.

    Returns:
        The columns `messages`, `conversation`, `thread` and `ids`. The asker is `user` and the helpers are `assistant`.
        The roles alternate, and the last is `assistant`.
    """
    return table_from_rows(stream_export(sft_rows, chat, min_confidence, exclude_speakers, options), SFT_FEATURES)


def export_documents(
    chat: Any, *, min_confidence: float = 0.0, exclude_speakers: str | Iterable[str] = (), **options: Any
) -> Dataset:
    """One document for each thread, for a retrieval index.

    Args:
        chat: Anything that `load_chat` reads. Missing links are predicted.
        min_confidence: A predicted link that is less sure than this is cut.
        exclude_speakers: The keys or display names of people to leave out.
        options: As for `load_chat`, such as `pseudonyms`.

    Returns:
        The columns `conversation`, `thread`, `text`, `ids`, `speakers`, `start_time` and `end_time`.
    """
    rows = stream_export(document_rows, chat, min_confidence, exclude_speakers, options)
    return table_from_rows(rows, DOCUMENT_FEATURES)


def export_unanswered(
    chat: Any, *, min_confidence: float = 0.0, exclude_speakers: str | Iterable[str] = (), **options: Any
) -> Dataset:
    """The questions that nobody else replied to, as rows of the message table.

    Args:
        chat: Anything that `load_chat` reads. Missing links are predicted.
        min_confidence: A predicted link that is less sure than this does not count as a reply.
        exclude_speakers: The keys or display names of people to leave out. Their replies still count as answers.
        options: As for `load_chat`, such as `pseudonyms`.
    """
    rows = stream_export(unanswered_questions, chat, min_confidence, exclude_speakers, options)
    return table_from_rows(rows, CHAT_FEATURES)


def stream_export(
    export: Export, chat: Any, min_confidence: float, exclude_speakers: str | Iterable[str], options: dict[str, Any]
) -> Iterator[Row]:
    """Read a chat, link it, and stream the rows that `export` makes of it. The arguments are as for `export_sft`."""
    opt_outs = OptOuts(exclude_speakers)
    # People opt out under their real names, so those are replaced afterwards.
    messages: Iterable[Any] = opt_outs.mark(read_messages(chat, **{**options, "pseudonyms": False}))
    if options.get("pseudonyms"):
        messages = with_pseudonyms(messages)
    yield from export(DiscourseParser().stream(messages, keep_predicted=True), min_confidence)
    opt_outs.check_names()


def sft_rows(messages: Iterable[Row], min_confidence: float) -> Iterator[Row]:
    """Stream the rows of `export_sft` from messages that have their links."""
    for thread in find_threads(messages, min_confidence):
        for question in find_questions(thread):
            opening = [post for post in question.opening if post.is_usable]
            for replies in _paths_to_answers(question) if opening else ():
                posts = [*opening, *replies]
                yield {
                    "messages": _turns(posts, question.asker),
                    "conversation": question.post.message["conversation"],
                    "thread": thread.name,
                    "ids": [post.message["id"] for post in posts],
                }


def _paths_to_answers(question: Question) -> list[list[Post]]:
    """Each longest chain of replies that ends in a helper's message. A chain stops short of anyone who opted out."""
    paths: dict[Post | None, list[Post]] = {post: [] for post in question.opening}
    for post in question.discussion:
        above = paths.get(post.parent)
        if above is not None and len(above) < MAX_REPLIES and not post.is_excluded:
            paths[post] = [*above, post] if post.is_usable else above
    by_last_post = {path[-1]: path for path in paths.values() if path and _ends_in_help(path, question.asker)}
    passed_through = {post for path in by_last_post.values() for post in path[:-1]}
    return [path for last, path in by_last_post.items() if last not in passed_through]


def _ends_in_help(path: list[Post], asker: str) -> bool:
    *earlier, last = path
    answers_thanks = bool(earlier) and earlier[-1].speaker == asker and confirms(earlier[-1].text)
    is_youre_welcome = answers_thanks and offers_no_help(last.text)
    return last.speaker != asker and not is_youre_welcome


def _turns(posts: list[Post], asker: str) -> list[dict[str, str]]:
    runs = groupby(posts, lambda post: "user" if post.speaker == asker else "assistant")
    return [{"role": role, "content": "\n".join(post.text for post in run)} for role, run in runs]


def document_rows(messages: Iterable[Row], min_confidence: float) -> Iterator[Row]:
    """Stream the rows of `export_documents` from messages that have their links."""
    for thread in find_threads(messages, min_confidence):
        rows = [post.message for post in thread.posts if post.message["text"].strip() and not post.is_excluded]
        if not rows:
            continue
        names = [row["speaker_name"] or row["speaker"] for row in rows]
        # A message's further lines are indented, so that none can pose as another person's.
        texts = ["\n  ".join(row["text"].splitlines()) for row in rows]
        times = [row["time"] for row in rows if row["time"] is not None]
        yield {
            "conversation": rows[0]["conversation"],
            "thread": thread.name,
            "text": "\n".join(f"{name}: {text}" for name, text in zip(names, texts, strict=True)),
            "ids": [row["id"] for row in rows],
            "speakers": list(dict.fromkeys(names)),
            "start_time": min(times, default=None),
            "end_time": max(times, default=None),
        }
