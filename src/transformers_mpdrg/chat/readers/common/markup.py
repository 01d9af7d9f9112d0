"""Plain text out of what apps store in its place: attachments and polls."""

from collections.abc import Iterable, Iterator, Mapping

from .fields import as_text, first_text, object_at, objects_in


def as_lines(parts: Iterable[str]) -> str:
    """The parts that are not empty, one a line, and each once."""
    return "\n".join(dict.fromkeys(filter(None, parts)))


def poll_text(question: str, options: Iterable[str]) -> str:
    """A poll as its question, with its options listed below."""
    return as_lines([question, *(f"- {option}" for option in options if option)])


def attachment_text(attachment: Mapping[str, object]) -> str:
    """What a Slack or Mattermost attachment, or a Discord embed, shows."""
    parts = [as_lines(first_text(attachment, key) for key in ("pretext", "title", "text", "description"))]
    for field in objects_in(attachment.get("fields")):
        label, value = first_text(field, "title", "name"), as_text(field.get("value"))
        parts.append(f"{label}: {value}" if label and value else label or value)
    # Some bots write their whole notice in the author's line or the footer.
    author = first_text(object_at(attachment, "author"), "name") or first_text(attachment, "author_name")
    footer = first_text(object_at(attachment, "footer"), "text") or first_text(attachment, "footer")
    return "\n".join(filter(None, parts)) or first_text(attachment, "fallback") or as_lines([author, footer])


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
