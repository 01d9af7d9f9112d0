"""The flags that several verbs share. The library is imported only once a verb runs."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transformers_mpdrg.core.schema import Message

FORMATS = (
    "slack",
    "discord",
    "telegram",
    "matrix",
    "whatsapp",
    "irc",
    "hu",
    "udc",
    "molweni",
    "convokit",
    "jsonl",
    "table",
)


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """Add INPUT, as the list `args.input`, and the flags on how to read it."""
    parser.add_argument(
        "input",
        nargs="+",
        metavar="INPUT",
        help="a file, folder, glob, zip, gzip or Hub data set; - for standard input",
    )
    add_reader_arguments(parser)


def add_reader_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `reader_options` reads."""
    group = parser.add_argument_group("reading chats")
    group.add_argument(
        "--format", choices=FORMATS, metavar="FORMAT", help=f"{', '.join(FORMATS)} (default: told from the content)"
    )
    group.add_argument(
        "--column",
        action="append",
        type=_column_pair,
        metavar="OURS=YOURS",
        help="what a table calls one of our columns, as in speaker=who; time= ignores a column; repeat for more",
    )
    group.add_argument("--date_order", choices=("dmy", "mdy", "ymd"), help="how to read a date such as 01/02/24")
    group.add_argument("--encoding", help="the text encoding, where it is not Unicode or Windows-1252")
    group.add_argument("--split", help="which split of a Hub data set to read (default: train)")
    group.add_argument(
        "--pseudonyms", action="store_true", help="replace speakers, and mentions of them, with user1, user2, ..."
    )


def reader_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for `load_chat` and `read_messages`."""
    return {
        "format": args.format,
        "columns": dict(args.column or ()),
        "date_order": args.date_order,
        "encoding": args.encoding,
        "split": args.split,
        "pseudonyms": args.pseudonyms,
    }


def read_input(args: argparse.Namespace) -> Iterator["Message"]:
    """Stream the messages of INPUT."""
    from transformers_mpdrg.chat.loading import read_messages

    return read_messages(args.input, **reader_options(args))


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `open_output` reads."""
    parser.add_argument("-o", "--output", metavar="FILE", help="write here (default: standard output)")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


@contextmanager
def open_output(args: argparse.Namespace) -> Iterator[IO[str]]:
    """Standard output in UTF-8, or a file that appears only when the block ends well. An existing one is refused."""
    if args.output in (None, "-", "/dev/stdout"):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        sys.stdout.flush()
        return
    from transformers_mpdrg.chat.saving import open_text_output

    with open_text_output(args.output, overwrite=args.overwrite) as file:
        yield file


def _column_pair(text: str) -> tuple[str, str]:
    ours, equals, yours = text.partition("=")
    if not ours or not equals:
        raise argparse.ArgumentTypeError(f"expected OURS=YOURS, as in speaker=who, not {text!r}")
    return ours, yours
