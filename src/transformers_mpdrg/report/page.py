"""A chat's threads as one self-contained web page."""

import base64
import hashlib
import html
import json
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from importlib import resources
from string import Template
from typing import IO, Any

from tqdm import tqdm

from ..answers.opt_out import Speakers, leave_out
from ..chat.context import Coverage
from ..chat.loading import Source, read_messages
from ..chat.privacy import without_private
from ..core.files import atomic_write
from ..linking.parser import DiscourseParser
from ..parsing.network.labels import Row
from .page_data import page_data, with_text_keys
from .page_replies import check_replies
from .page_sharing import hide_names, replies_to_show

Destination = str | os.PathLike[str] | IO[str]

_STYLES = ("base", "frame", "messages", "review", "narrow", "phone")  # Later ones override earlier ones.
_IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def write_thread_page(
    messages: Iterable[Row],
    file: Destination,
    *,
    title: str,
    replies: Iterable[Row] | None = None,
    include_private: bool = False,
    exclude_speakers: Speakers = (),
    pseudonyms: bool = False,
) -> None:
    """Write a chat as an HTML page for reading its threads and correcting its links. It predicts no link.

    Examples:
        >>> chat = DiscourseParser.from_pretrained().stream(read_messages("export.zip"))
        >>> write_thread_page(chat, "threads.html", title="Support")

    Args:
        messages: Rows of the message table. Those parsed with `candidates=True` also offer other parents in review.
        file: A path, or an open text file.
        title: The page's heading.
        replies: Generated replies to show under the messages that they answer: rows with `conversation`,
            `addressee_id`, `speaker`, `response` and, optionally, `probability` and `sources`.
        include_private: Show direct messages and private channels too. One that is the whole input is always shown.
        exclude_speakers: Leave out these people's words, also where others quote them. Give any name of each.
        pseudonyms: Replace the names in the messages, the replies and the title.
    """
    rows = with_text_keys(messages)
    is_private = {row["conversation"]: bool(row.get("is_private")) for row in rows}
    if not include_private:
        rows = list(without_private(rows))
    data, title = _content(rows, check_replies(replies or ()), title, is_private, exclude_speakers, pseudonyms)
    _write({**data, "has_corrections": False}, title, file)


def view_chat(
    source: Source,
    file: Destination,
    *,
    parser: DiscourseParser,
    keep_predicted: bool,
    title: str,
    replies: Iterable[Row],
    exclude_speakers: Speakers,
    pseudonyms: bool,
    **reader_options: Any,
) -> None:
    """Read a chat, link it and write its page, as `mpdrg view` does. Words and names go last, so no link changes."""
    checked_replies, coverage = check_replies(replies), Coverage()
    messages = list(read_messages(source, mark_corrected=True, coverage=coverage, **reader_options))
    linked = parser.stream(messages, keep_predicted=keep_predicted, candidates=True)
    rows: list[Row] = list(tqdm(linked, total=len(messages), unit=" messages", smoothing=0, leave=False, disable=None))
    data, title = _content(rows, checked_replies, title, coverage.is_private, exclude_speakers, pseudonyms)
    _write({**data, "has_corrections": reader_options.get("corrections") is not None}, title, file)


def _content(
    rows: list[Row],
    replies: list[Row],
    title: str,
    is_private: Mapping[str, bool],
    exclude_speakers: Speakers,
    pseudonyms: bool,
) -> tuple[dict[str, object], str]:
    """The page's data and title, with nothing that may not be passed on."""
    rows, replies = leave_out(rows, exclude_speakers, replies_to_show(replies, rows, is_private))
    is_partial = len({row["conversation"] for row in rows}) < len(is_private)
    if pseudonyms:
        rows, replies, title = hide_names(rows, replies, title)
    return {**page_data(rows, replies), "is_partial": is_partial}, title


def _write(content: Mapping[str, object], title: str, file: Destination) -> None:
    data = json.dumps(content, separators=(",", ":"), allow_nan=False)
    style = "\n".join(_read_asset(f"styles/{name}.css") for name in _STYLES)
    script = _bundle("scripts/main.js", included=set())
    page = Template(_read_asset("page.html")).substitute(
        title=html.escape(title).encode("ascii", "xmlcharrefreplace").decode(),
        data=data.replace("<", "\\u003c"),  # With no "<", nothing in a chat can end the element that holds it.
        style=style,
        script=script,
        style_hash=_policy_hash(style),
        script_hash=_policy_hash(script),
    )
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as opened:
            opened.write(page)
    else:
        file.write(page)


def _read_asset(path: str) -> str:
    return resources.files(__package__).joinpath("assets", *path.split("/")).read_text(encoding="utf-8")


def _bundle(path: str, included: set[str]) -> str:
    """A JavaScript module after those that it imports, as one script. A page on disk may not load modules."""
    if path in included:
        return ""
    included.add(path)
    source = _read_asset(path)
    folder = posixpath.dirname(path)
    imported = [_bundle(posixpath.normpath(f"{folder}/{name}"), included) for name in _IMPORT.findall(source)]
    # In ASCII, the page is the same whatever encoding the caller's file has.
    source = re.sub(r"[^\0-\x7f]", lambda character: json.dumps(character[0]).strip('"'), source)
    return "".join(imported) + _EXPORT.sub("", _IMPORT.sub("", source))


def _policy_hash(source: str) -> str:
    """How a content security policy names the one script or style that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
