"""`mpdrg generate`: replies to a chosen message, to each candidate, or to the one that the model picks."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, tee
from typing import Any

from transformers_mpdrg.chat.saving import write_messages
from transformers_mpdrg.core.errors import InputError

from .model_options import add_decoding_arguments, add_model_arguments, decoding_options, load_pipeline
from .options import add_input_arguments, add_output_arguments, open_output, read_input
from .terminal import message_line, printable, reply_lines


def build_parser() -> argparse.ArgumentParser:
    """The verb's flags."""
    parser = argparse.ArgumentParser(
        prog="mpdrg generate", description="Write the next message of each conversation in INPUT."
    )
    add_input_arguments(parser)
    add_output_arguments(parser)
    add_model_arguments(parser)
    parser.add_argument(
        "--addressee",
        metavar="ID|all",
        help="the id of the message to answer, or all for each one in the model's window (default: it chooses)",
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
    with open_output(args) as file:
        as_text = args.output_format == "text" or (args.output_format is None and file.isatty())
        requests, inputs = tee(_requests(read_input(args), args))
        first = next(requests)  # a mistake in the input shows before the model is loaded
        respond = load_pipeline("multi-party-response", args)
        outputs = respond(inputs, batch_size=args.batch_size, **decoding_options(args))
        for number, output in enumerate(outputs):
            messages = (next(requests) if number else first)["messages"]
            replies = output if isinstance(output, list) else [output]
            if as_text:
                file.write("\n" * bool(number) + _as_text(messages, replies, respond.processor.window))
                continue
            for reply in replies:
                row = {name: reply[name] for name in ("addressee_id", "speaker", "response", "probability")}
                write_messages([{"conversation": messages[0]["conversation"], **row}], file)
    if args.output not in (None, "-"):
        print(f"Wrote {args.output}.", file=sys.stderr)


def _requests(chat: Iterable[Mapping[str, Any]], args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """The pipeline's input for each conversation that has the messages the flags name."""
    addressee = None if args.addressee == "all" else args.addressee
    passed = 0  # the most checks that any conversation passed
    for conversation, rows in groupby(chat, lambda message: message["conversation"]):
        if args.conversation not in (None, conversation):
            continue
        messages = list(rows)
        ids = [message["id"] for message in messages]
        if args.after in ids:
            del messages[ids.index(args.after) + 1 :]
        written = [message["id"] for message in messages if message["kind"] != "system"]
        checks = [args.after in (None, *ids), bool(written), addressee in (None, *written), False]
        passed = max(passed, 1 + checks.index(False))
        if all(checks[:-1]):
            keys = {message["speaker_name"]: message["speaker"] for message in messages}
            keys |= {message["speaker"]: message["speaker"] for message in messages}
            wanted = {"addressee_id": addressee} if addressee else {"addressee": args.addressee}
            yield {"messages": messages, "speaker": keys.get(args.speaker, args.speaker), **wanted}
    problems = [
        f"there is no conversation {args.conversation!r}" if args.conversation else "there are no messages",
        f"--after is {args.after!r}, but no message has that id",
        "there are only system lines to answer",
        f"--addressee is {addressee!r}, but no message {'up to --after ' * bool(args.after)}by a person has that id",
    ]
    if passed < len(problems):
        raise InputError(f"{', '.join(args.input)}: {problems[passed]}. `mpdrg convert` shows conversations and ids.")


def _as_text(messages: Sequence[Mapping[str, Any]], replies: Sequence[Mapping[str, Any]], window: int) -> str:
    context = [message for message in messages if message["kind"] != "system"][-window:]
    names = {message["speaker"]: message["speaker_name"] for message in messages}
    lines = [f"== {printable(messages[0]['conversation'])} ==", *map(message_line, context)]
    for reply in replies:
        lines += ["", *reply_lines(reply, messages, names.get(reply["speaker"]))]
    return "\n".join(lines) + "\n"
