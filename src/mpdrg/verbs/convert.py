"""`mpdrg convert`: any supported chat to JSON Lines."""

import argparse

from ..options import add_input_arguments, add_output_arguments, open_output, read_input


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpdrg convert", description="Turn any supported chat into JSON Lines, one message a line."
    )
    add_input_arguments(parser)
    add_output_arguments(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    """Convert INPUT."""
    from transformers_mpdrg.chat.saving import write_messages

    with open_output(args, in_place=True) as file:
        write_messages(read_input(args), file)
