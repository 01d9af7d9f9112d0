"""A file's bytes as text."""

import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import IO

from . import limits
from .errors import ChatError
from .reading import Reading
from .sources import ChatFile

_CHUNK = 1 << 16
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


@contextmanager
def open_bytes(file: ChatFile) -> Iterator[IO[bytes]]:
    """Open a file so that a damaged archive raises `ChatError`."""
    try:
        with file.open() as stream:
            yield stream
    except (FileNotFoundError, PermissionError):
        raise
    except UnicodeError as error:
        raise ChatError(f"{file.location}: the text cannot be decoded ({error}). Pass its --encoding.") from error
    except (EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ChatError(f"{file.location}: the file is damaged ({error}). Download or export it again.") from error


def read_chunks(file: ChatFile, reading: Reading) -> Generator[str, None, None]:
    """The text in pieces, with its line ends as stored."""
    with open_bytes(file) as stream:
        encoding = reading.encoding or json.detect_encoding(stream.read(4))
        stream.seek(0)
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
        while chunk := text.read(_CHUNK):
            # One log can mix encodings, so this goes byte by byte and not file by file.
            chunk, strays = _STRAY_BYTE.subn(_as_windows_1252, chunk)
            if strays:
                reading.warn(f"{file.location}: bytes that are not UTF-8 were read as Windows-1252; see --encoding.")
            yield chunk


def read_lines(file: ChatFile, reading: Reading) -> Iterator[str]:
    """The lines without their ends. Unlike `str.splitlines`, IRC formatting codes and U+2028 end no line."""
    rest, line_end = "", ""
    for chunk in read_chunks(file, reading):
        line_end = line_end or line_end_of(chunk)
        *lines, rest = (rest + chunk).split(line_end)
        for line in lines:
            yield line.rstrip("\r").lstrip("\ufeff")
        if len(rest) > 4 * limits.MESSAGE_CHARACTERS:
            raise ChatError(
                f"{file.location}: a line is far over the limit of {limits.MESSAGE_CHARACTERS:,} characters a message. "
                "Check that this is a chat, or remove the line."
            )
    if rest:
        yield rest.rstrip("\r").lstrip("\ufeff")


def line_end_of(text: str) -> str:
    """A carriage return alone ends lines only in a file where that is the rule, as on an old Mac."""
    return "\r" if len(re.findall("\r(?![\r\n])", text)) > text.count("\n") else "\n"


def _as_windows_1252(stray: re.Match[str]) -> str:
    return stray[0].encode("utf-8", "surrogateescape").decode("cp1252", "replace")
