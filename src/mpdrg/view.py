"""`mpdrg view`: a chat's threads as a web page."""

import argparse
import sys
from pathlib import Path

from transformers_mpdrg.core.errors import InputError

from .options import add_input_arguments, add_output_arguments, open_output, read_input


def build_parser() -> argparse.ArgumentParser:
    """The verb's flags."""
    parser = argparse.ArgumentParser(
        prog="mpdrg view",
        description="Write a chat's threads as one self-contained web page. The shipped parser fills in unknown links.",
    )
    add_input_arguments(parser)
    add_output_arguments(parser)
    parser.add_argument("--title", help="the page's heading (default: the name of INPUT)")
    parser.add_argument("--replies", metavar="FILE", help="output of `mpdrg generate`, to show under the messages")
    return parser


def run(args: argparse.Namespace) -> None:
    """Write the page for INPUT."""
    from transformers_mpdrg.metrics.inputs import read_json_rows
    from transformers_mpdrg.report.page import write_thread_page

    if args.output is None and sys.stdout.isatty():
        raise InputError("A web page is of no use in a terminal. Pass -o FILE.html, then open that in a browser.")
    with open_output(args, args.replies) as file:
        replies = read_json_rows(args.replies).values() if args.replies else None
        messages = list(read_input(args))
        if any(message["reply_to"] is None for message in messages):
            from transformers_mpdrg.parsing.baselines import first_labels

            messages = list(first_labels(messages))
        title = args.title or ", ".join(
            "Chat" if name == "-" else Path(name).absolute().name for name in args.input[:3]
        )
        try:
            write_thread_page(messages, file, title=title, replies=replies)
        except ValueError as error:
            raise InputError(f"{args.replies}: {error}" if args.replies else error) from error
    if args.output not in (None, "-"):
        print(f"Wrote {args.output}. Open it in a browser.", file=sys.stderr)
