"""`mpdrg export`: a chat's threads as dialogues, as documents, or as its unanswered questions."""

import argparse

from ..answer_options import add_thread_arguments
from ..options import add_input_arguments, add_output_arguments, add_private_argument, open_output, reader_options

KINDS = {
    "sft": "a dialogue for each path from a question to its answers, to fine-tune a chat model on",
    "documents": "a document for each thread, for a retrieval index",
    "unanswered": "the questions that nobody else replied to",
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mpdrg export", description="Write a chat's threads as JSON Lines.")
    kinds = parser.add_subparsers(dest="kind", required=True)
    for name, summary in KINDS.items():
        kind = kinds.add_parser(name, help=summary, description=f"Write {summary}. Missing links are predicted.")
        add_input_arguments(kind)
        add_private_argument(kind)
        add_thread_arguments(kind)
        add_output_arguments(kind)
    return parser


def run(args: argparse.Namespace) -> None:
    """Export INPUT."""
    from transformers_mpdrg.answers.exports import document_rows, sft_rows, stream_export
    from transformers_mpdrg.answers.questions import unanswered_questions
    from transformers_mpdrg.chat.saving import write_messages

    export = {"sft": sft_rows, "documents": document_rows, "unanswered": unanswered_questions}[args.kind]
    with open_output(args) as file:
        rows = stream_export(export, args.input, args.min_confidence, args.exclude_speaker or (), reader_options(args))
        write_messages(rows, file)
