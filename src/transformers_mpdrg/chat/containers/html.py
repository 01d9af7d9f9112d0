"""HTML, parsed by lxml: the text of a message, and the blocks of a long page."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from html import unescape
from xml.etree.ElementTree import Element, TreeBuilder

from lxml.etree import HTMLParser

from .. import limits
from ..errors import ChatError

_BLOCK_TAGS = frozenset(("p", "div", "li", "tr", "pre", "h1", "h2", "h3", "h4", "h5", "h6"))
_HIDDEN_TAGS = ("script", "style")
_BLOCK_EDGE = "\0"  # the parser lets none through
_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n)+")
_PIECE = 4096

# A platform's own spelling of an element, such as an emoji's name. None leaves it to the general rules.
Spelling = Callable[[Element], str | None]


class _TooDeep(Exception):
    pass


class _Blocks:
    """lxml's target. It builds only the wanted elements, and bounds the depth, by which each end tag's time grows."""

    def __init__(self, is_wanted: Callable[[Mapping[str, str]], bool]) -> None:
        self.done: list[Element] = []
        self.open_tags: list[str] = []
        self._is_wanted = is_wanted
        self._builder: TreeBuilder | None = None
        self._block_depth = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self.open_tags) >= limits.HTML_DEPTH:
            raise _TooDeep
        if self._builder is None and self._is_wanted(attributes):
            self._builder, self._block_depth = TreeBuilder(), len(self.open_tags)
        self.open_tags.append(tag)
        if self._builder:
            self._builder.start(tag, dict(attributes))

    def end(self, tag: str) -> None:
        del self.open_tags[-1:]
        if self._builder:
            element = self._builder.end(tag)
            if len(self.open_tags) == self._block_depth:
                self.done.append(element)
                self._builder = None

    def data(self, text: str) -> None:
        if self._builder:
            self._builder.data(text)

    def close(self) -> None:
        pass


def _feed(parser: HTMLParser, text: str) -> None:
    """In small pieces, as lxml goes on to a piece's end after its target has raised."""
    for start in range(0, len(text), _PIECE):
        parser.feed(text[start : start + _PIECE].encode(errors="replace"))


def html_text(html: str, spell: Spelling) -> str:
    """The text that a browser would show, with a line for each block and the address of each link."""
    blocks = _Blocks(lambda attributes: True)
    parser = HTMLParser(target=blocks, encoding="utf-8", huge_tree=True)
    try:
        _feed(parser, f"<body>{html}")
        parser.close()
        text = "\n".join(element_text(root, spell) for root in blocks.done)
    except _TooDeep:
        text = unescape(re.sub("<[^<>]*>", "", html))
    return _BLANK_LINES.sub("\n", text.replace("\xa0", " ")).strip()


def page_blocks(chunks: Iterable[str], classes: set[str], location: str) -> Iterator[Element]:
    """A page's outermost elements that have one of these classes. A page with none gives nothing, and no error."""
    blocks = _Blocks(lambda attributes: not classes.isdisjoint(attributes.get("class", "").split()))
    parser = HTMLParser(target=blocks, encoding="utf-8", huge_tree=True)
    count = size = characters_in_block = 0
    tail = problem = ""
    try:
        for chunk in chunks:
            _feed(parser, chunk)
            characters_in_block = 0 if blocks.done else characters_in_block + len(chunk)
            size += len(chunk.encode(errors="replace"))
            if size > limits.PAGE_BYTES:
                problem = f"the page is over the limit of {limits.PAGE_BYTES:,} bytes, past which only JSON is read"
                break
            if characters_in_block > limits.RECORD_CHARACTERS:
                problem = f"one message is over the limit of {limits.RECORD_CHARACTERS:,} characters of HTML"
                break
            count, tail = count + len(blocks.done), (tail + chunk)[-1000:]
            yield from blocks.done
            blocks.done.clear()
    except _TooDeep:
        problem, count = f"HTML is nested past the limit of {limits.HTML_DEPTH} levels", count + len(blocks.done)
    if not problem and "div" in blocks.open_tags and not re.search("(?i)</(body|html)>", tail):
        problem = "the page was cut short"
    if problem and count:
        raise ChatError(f"{location}: {problem}. Export the chat again.")


def classes_of(element: Element) -> list[str]:
    """The names in an element's `class`."""
    return element.get("class", "").split()


def by_class(root: Element) -> dict[str, list[Element]]:
    """An element and all within it, under each of their classes. Any other class gives an empty list."""
    found = defaultdict(list)
    for element in root.iter():
        for name in element.get("class", "").split():
            found[name].append(element)
    return found


def element_text(element: Element, spell: Spelling) -> str:
    """The text within an element, with a line for each block."""
    return _with_lines(inner_text(element, spell))


def _with_lines(text: str) -> str:
    return "\n".join(block.strip("\n") for block in text.split(_BLOCK_EDGE) if block.strip()).strip()


def inner_text(element: Element, spell: Spelling) -> str:
    """For a `Spelling`: the text within an element, with the edges of its blocks still marked."""
    parts = [element.text or ""]
    for child in element:
        text = spell(child)
        parts += _outer_text(child, spell) if text is None else text, child.tail or ""
    return "".join(parts)


def _outer_text(element: Element, spell: Spelling) -> str:
    text = "" if element.tag in _HIDDEN_TAGS else inner_text(element, spell)
    if element.tag == "br":
        return "\n"
    if element.tag == "blockquote":
        return as_block(quoted(_with_lines(text)))
    if element.tag in _BLOCK_TAGS:
        return as_block(text)
    if element.tag in ("td", "th"):
        return f"{text} "
    link, label = element.get("href", ""), text.strip().rstrip("/")
    return f"{text} ({link})" if link.startswith("http") and not link.rstrip("/").endswith(label) else text


def as_block(text: str) -> str:
    """For a `Spelling`: text that stands on lines of its own."""
    return f"{_BLOCK_EDGE}{text}{_BLOCK_EDGE}"


def quoted(text: str) -> str:
    """Text with `>` before each line. A line that has one gets no second, so that nesting cannot multiply a text."""
    return "\n".join(line if line.startswith(">") else f"> {line}" for line in text.splitlines())
