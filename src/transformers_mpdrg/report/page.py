"""A chat's threads as one self-contained web page."""

import base64
import hashlib
import html
import json
import os
import posixpath
import re
from collections.abc import Iterable
from importlib import resources
from string import Template
from typing import IO

from ..core.files import atomic_write
from ..parsing.network.labels import Row
from .page_data import page_data

_STYLES = ("base", "frame", "messages", "review", "narrow", "phone")  # Later ones override earlier ones.
_IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


def write_thread_page(
    messages: Iterable[Row],
    file: str | os.PathLike[str] | IO[str],
    *,
    title: str,
    replies: Iterable[Row] | None = None,
) -> None:
    """Write a chat as an HTML page for reading its threads and correcting its links. It predicts no link.

    Example:
        >>> chat = DiscourseParser.from_pretrained().stream(read_messages("export.zip"))
        >>> write_thread_page(chat, "threads.html", title="Support")

    Args:
        messages: Rows of the message table. Those parsed with `candidates=True` also offer other parents in review.
        file: A path, or an open text file.
        title: The page's heading.
        replies: Generated replies to show under the messages that they answer: rows with `conversation`,
            `addressee_id`, `speaker`, `response` and, optionally, `probability` and `sources`.
    """
    data = json.dumps(page_data(messages, replies or []), separators=(",", ":"), allow_nan=False)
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
