"""Plain text out of what apps store in its place: HTML, cards, attachments and polls."""

import re
from collections.abc import Iterable, Iterator, Mapping
from html.parser import HTMLParser

from .fields import as_text, first_text, object_at, objects_in

_BLOCK_TAGS = frozenset(("p", "div", "br", "li", "tr", "pre", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"))
_HIDDEN_TAGS = ("script", "style")
_LINE_BREAKS = re.compile(r"\n(?:[ \t]*\n)+")


def as_lines(parts: Iterable[str]) -> str:
    """The parts that are not empty, one a line, and each once."""
    return "\n".join(dict.fromkeys(filter(None, parts)))


def poll_text(question: str, options: Iterable[str]) -> str:
    """A poll as its question, with its options listed below."""
    return as_lines([question, *(f"- {option}" for option in options if option)])


def attachment_text(attachment: Mapping[str, object]) -> str:
    """What a Slack or Mattermost attachment, or a Discord embed, shows."""
    parts = [first_text(attachment, key) for key in ("pretext", "title", "text", "description")]
    for field in objects_in(attachment.get("fields")):
        label, value = first_text(field, "title", "name"), as_text(field.get("value"))
        parts.append(f"{label}: {value}" if label and value else label or value)
    # Some bots write their whole notice in the author's line or the footer.
    author = first_text(object_at(attachment, "author"), "name") or first_text(attachment, "author_name")
    footer = first_text(object_at(attachment, "footer"), "text") or first_text(attachment, "footer")
    return as_lines(parts) or first_text(attachment, "fallback") or as_lines([author, footer])


def texts_under(value: object, keys: tuple[str, ...]) -> Iterator[str]:
    """Every string stored under one of `keys`, at any depth of a JSON value, in order."""
    if isinstance(value, list):
        for item in value:
            yield from texts_under(item, keys)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            if key in keys and isinstance(item, str):
                yield item
            else:
                yield from texts_under(item, keys)


def html_text(html: str) -> str:
    """The text that a browser would show, with a line for each block and the address of each link."""
    parser = _HtmlText()
    # Python's parser raises on a marked section that it does not know. No chat app writes one.
    parser.feed(html.replace("<![", "&lt;!["))
    parser.close()
    return _LINE_BREAKS.sub("\n", "".join(parser.parts).replace("\xa0", " ")).strip()


class _HtmlText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_hidden = False
        self._link, self._link_start = "", 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag in _BLOCK_TAGS:
            self.parts.append("\n")
        elif tag in _HIDDEN_TAGS:
            self._is_hidden = True
        elif tag == "a":
            self._link, self._link_start = attributes.get("href") or "", len(self.parts)
        elif tag == "emoji" or (attributes.get("itemtype") or "").endswith("/Emoji"):
            self.parts.append(attributes.get("alt") or "")

    def handle_endtag(self, tag: str) -> None:
        if tag in _BLOCK_TAGS:
            self.parts.append("\n")
        elif tag in _HIDDEN_TAGS:
            self._is_hidden = False
        elif tag in ("td", "th"):
            self.parts.append(" ")
        elif tag == "a" and self._link.startswith("http"):
            label = "".join(self.parts[self._link_start :]).strip()
            if label and not self._link.rstrip("/").endswith(label.rstrip("/")):
                self.parts.append(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.parts.append(data)
