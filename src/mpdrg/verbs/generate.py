"""`mpdrg generate`: replies to a chosen message, to each candidate, or to the one that the model picks."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, takewhile, tee
from typing import Any

from transformers_mpdrg.chat.saving import write_messages
from transformers_mpdrg.core.errors import InputError

from ..answer_options import add_reply_arguments, load_responder, read_chat_to_answer
from ..model_options import add_decoding_arguments
from ..options import add_input_arguments, add_output_arguments, add_private_argument, open_output
from ..terminal import message_line, printable, reply_lines

Row = Mapping[str, Any]

COLUMNS = ("addressee_id", "speaker", "response", "probability")
RULES = ("all", "open")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpdrg generate", description="Write the next message of each conversation in INPUT."
    )
    add_input_arguments(parser)
    add_private_argument(parser)
    add_output_arguments(parser)
    add_reply_arguments(parser)
    parser.add_argument(
        "--addressee",
        metavar="ID|all|open",
        help="the id of the message to answer, all for each one in the model's window, or open for the latest "
        "unanswered question (default: it chooses)",
    )
    parser.add_argument("--speaker", default="bot", help="who replies, by key or by name (default: bot)")
    parser.add_argument("--conversation", help="reply in this conversation only")
    parser.add_argument("--after", metavar="ID", help="reply right after this message (default: after the last)")
    parser.add_argument(
        "--output_format", choices=("text", "jsonl"), help="(default: text in a terminal, else JSON Lines)"
    )
    parser.add_argument("--batch_size", type=int, default=8, help="conversations answered together (default: 8)")
    add_decoding_arguments(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    """Write the replies."""
    with open_output(args, args.memory) as file:
        as_text = args.output_format == "text" or (args.output_format is None and file.isatty())
        requests = _requests(read_chat_to_answer(args), args)
        first = next(requests)  # a mistake in the input shows before the model is loaded
        respond, options = load_responder(args)
        requests, inputs = tee(chain([first], requests))
        outputs = respond(inputs, batch_size=args.batch_size, **options)
        columns = COLUMNS + (("sources",) if args.memory else ()) + (("is_cut",) if args.endpoint else ())
        separator = ""
        for request, output in zip(requests, outputs, strict=True):
            messages = request["messages"]
            conversation = messages[0]["conversation"]
            if output is None:
                print(f"No question is open at the end of {printable(conversation)}.", file=sys.stderr)
                continue
            replies = output if isinstance(output, list) else [output]
            if as_text:
                file.write(separator + _as_text(messages, replies, respond.window))
                separator = "\n"
            else:
                rows = [{"conversation": conversation} | {name: reply[name] for name in columns} for reply in replies]
                write_messages(rows, file)
    if args.output not in (None, "-"):
        print(f"Wrote {args.output}.", file=sys.stderr)


def _requests(chat: Iterable[Row], args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The pipeline's input for each conversation that has the messages the flags name."""
    limit = "up to --after " if args.after else ""
    problems = [
        f"there is no conversation {args.conversation!r}" if args.conversation else "there are no messages",
        f"--after is {args.after!r}, but no message has that id",
        "there are only system lines to answer",
        f"--addressee is {args.addressee!r}, but no message {limit}by a person has that id",
    ]
    # If no conversation will do, the problem to report is that of the one that came closest.
    most_checks_passed = 0
    for conversation, rows in groupby(chat, lambda message: message["conversation"]):
        if args.conversation not in (None, conversation):
            continue
        messages = list(rows)
        ids = [message["id"] for message in messages]
        if args.after in ids:
            del messages[ids.index(args.after) + 1 :]
        written = [message["id"] for message in messages if message["kind"] != "system"]
        checks = [True, args.after in (None, *ids), bool(written), args.addressee in (None, *RULES, *written)]
        most_checks_passed = max(most_checks_passed, len(list(takewhile(bool, checks))))
        if all(checks):
            is_id = args.addressee != "all" and args.addressee in written
            addressee = {"addressee_id" if is_id else "addressee": args.addressee}
            yield {"messages": messages, "speaker": _speaker_key(args.speaker, messages), **addressee}
    if most_checks_passed < len(problems):
        problem = problems[most_checks_passed]
        raise InputError(f"{', '.join(args.input)}: {problem}. `mpdrg convert` shows conversations and ids.")


def _speaker_key(key_or_name: str, messages: Sequence[Row]) -> str:
    keys = {message["speaker_name"]: message["speaker"] for message in messages}
    keys |= {message["speaker"]: message["speaker"] for message in messages}
    return keys.get(key_or_name, key_or_name)


def _as_text(messages: Sequence[Row], replies: Sequence[Row], window: int) -> str:
    context = [message for message in messages if message["kind"] != "system"][-window:]
    names = {message["speaker"]: message["speaker_name"] for message in messages}
    lines = [f"== {printable(messages[0]['conversation'])} ==", *map(message_line, context)]
    for reply in replies:
        lines += ["", *reply_lines(reply, messages, names.get(reply["speaker"]))]
    return "\n".join(lines) + "\n"
