"""`mpdrg view`: a chat's threads as a web page."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers_mpdrg.core.errors import InputError

from .model_options import add_scoring_arguments, load_parser
from .options import add_input_arguments, add_output_arguments, add_private_argument, open_output, reader_options

if TYPE_CHECKING:
    from transformers_mpdrg.linking.parser import DiscourseParser

Row = Mapping[str, Any]

_INPUTS_IN_TITLE = 3


def build_parser() -> argparse.ArgumentParser:
    """The verb's flags."""
    parser = argparse.ArgumentParser(
        prog="mpdrg view",
        description="Write a chat as one self-contained web page, for reading its threads and correcting its links. "
        "The parser fills in unknown links.",
    )
    add_input_arguments(parser)
    add_private_argument(parser)
    add_output_arguments(parser)
    parser.add_argument("--title", help="the page's heading (default: the name of INPUT)")
    parser.add_argument("--replies", metavar="FILE", help="output of `mpdrg generate`, to show under the messages")
    parser.add_argument("--parser", metavar="DIR", help="a trained parser's folder (default: the shipped parser)")
    add_scoring_arguments(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    """Write the page for INPUT."""
    from transformers_mpdrg.chat.loading import read_messages
    from transformers_mpdrg.metrics.inputs import read_json_rows
    from transformers_mpdrg.report.page import write_thread_page
    from transformers_mpdrg.report.page_replies import ReplyError, check_replies, hide_names

    if args.output is None and sys.stdout.isatty():
        raise InputError("A web page is of no use in a terminal. Pass -o FILE.html, then open that in a browser.")
    parser = load_parser(args)
    try:
        with open_output(args, args.replies) as file:
            replies = check_replies(read_json_rows(args.replies).values() if args.replies else [])
            # The replies need the same pseudonyms as the chat, so the chat is read with its real names.
            options = reader_options(args)
            options["pseudonyms"] = False
            messages = list(read_messages(args.input, mark_corrected=True, **options))
            title = args.title or _default_title(args.input)
            if args.pseudonyms:
                messages, replies, title = hide_names(messages, replies, title)
            rows = _link(parser, messages, keep_predicted=not (args.parser or args.model))
            write_thread_page(rows, file, title=title, replies=replies)
    except ReplyError as error:
        raise InputError(f"{args.replies}: {error}") from error
    if args.output not in (None, "-"):
        print(f"Wrote {args.output}. Open it in a browser.", file=sys.stderr)


def _default_title(inputs: Sequence[str]) -> str:
    return ", ".join("Chat" if name == "-" else Path(name).absolute().name for name in inputs[:_INPUTS_IN_TITLE])


def _link(parser: "DiscourseParser", messages: Sequence[Row], *, keep_predicted: bool) -> Iterable[Row]:
    from tqdm import tqdm

    rows = parser.stream(messages, keep_predicted=keep_predicted, candidates=True)
    return tqdm(rows, total=len(messages), unit=" messages", smoothing=0, leave=False, disable=None)
