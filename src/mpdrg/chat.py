"""`mpdrg chat`: talk to a model in the terminal."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from transformers_mpdrg.core.errors import InputError

from .model_options import add_decoding_arguments, add_model_arguments, decoding_options, load_pipeline
from .options import add_reader_arguments, read_input
from .terminal import message_line, printable, reply_lines

HELP = """\
TEXT           say TEXT; the model picks a message and answers it
/as NAME TEXT  add a message from someone else, with no answer yet
/reply [ID]    the model answers message ID, or one that it picks
/all           show its answer to each recent message, and add none of them
/log           show the recent messages
/quit          leave, as Ctrl-D does"""


def build_parser() -> argparse.ArgumentParser:
    """The verb's flags."""
    parser = argparse.ArgumentParser(
        prog="mpdrg chat",
        description=f"Talk to a model in a group chat. Nothing is saved. At the prompt:\n\n{HELP}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("input", nargs="*", metavar="INPUT", help="a chat whose last conversation to go on from")
    add_model_arguments(parser)
    parser.add_argument("--speaker", default="bot", help="the model's name in the chat (default: bot)")
    parser.add_argument("--user", default="you", help="your name in the chat (default: you)")
    parser.add_argument("--conversation", help="go on from this conversation of INPUT")
    add_decoding_arguments(parser)
    add_reader_arguments(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    """Answer lines of standard input until it ends."""
    if args.user == args.speaker:
        raise InputError(f"--user and --speaker are both {args.user!r}. Give the two of you different names.")
    room = Room(args)
    if sys.stdin.isatty():
        print(HELP, end="\n\n", file=sys.stderr)
    room.show_log()
    for line in _typed_lines(f"{printable(args.user)}> "):
        if line == "/quit":
            return
        try:
            room.obey(line)
        except ValueError as error:
            print(printable(error), file=sys.stderr)
        sys.stdout.flush()


class Room:
    """The latest messages, numbered from 1 so that their ids are easy to type, and the model that answers them."""

    def __init__(self, args: argparse.Namespace) -> None:
        from transformers_mpdrg.parsing.network.structure import CHOOSE_CONTEXT

        self.user, self.speaker = args.user, args.speaker
        self.messages = _earlier_messages(args, CHOOSE_CONTEXT)
        self.respond = load_pipeline("multi-party-response", args)
        self.options = decoding_options(args)

    def obey(self, line: str) -> None:
        """Act on one typed line."""
        command, *words = line.split(maxsplit=2)
        if not command.startswith("/") or "/" in command[1:]:  # a path is text
            self._add(self.user, line)
            self._answer()
        elif command == "/as" and len(words) == 2:
            print(message_line(self._add(words[0], words[1])))
        elif command == "/reply" and len(words) <= 1:
            self._answer(*words)
        elif line == "/all":
            for reply in self._replies(addressee="all"):
                print(*reply_lines(reply, self.messages), sep="\n")
        elif line == "/log":
            self.show_log()
        else:
            print(HELP, file=sys.stderr)

    def show_log(self) -> None:
        """Print the messages that the model sees."""
        for message in list(self.messages)[-self.respond.processor.window :]:
            print(message_line(message))

    def _replies(self, **addressee: str | None) -> Any:
        if not self.messages:
            raise InputError("There is nothing to answer yet. Say something first.")
        return self.respond({"messages": self.messages, "speaker": self.speaker, **addressee}, **self.options)

    def _answer(self, addressee_id: str | None = None) -> None:
        if addressee_id and all(message["id"] != addressee_id for message in self.messages):
            raise InputError(f"There is no message {addressee_id}. /log shows the ids.")
        reply = self._replies(addressee_id=addressee_id)
        print(reply_lines(reply, self.messages)[0])
        parents = [] if reply["addressee_id"] is None else [reply["addressee_id"]]
        print("  " + message_line(self._add(self.speaker, reply["response"], parents)))

    def _add(self, name: str, text: str, reply_to: list[str] | None = None) -> dict[str, Any]:
        last: dict[str, Any] = self.messages[-1] if self.messages else {"id": 0, "time": None}
        speaker = next((message["speaker"] for message in self.messages if message["speaker_name"] == name), name)
        message = {"id": str(int(last["id"]) + 1), "speaker": speaker, "speaker_name": name, "text": text}
        # An old chat goes on as if no time had passed, or nothing in it would seem worth answering.
        self.messages.append({**message, "time": last["time"], "reply_to": reply_to})
        return self.messages[-1]


def _earlier_messages(args: argparse.Namespace, limit: int) -> deque[dict[str, Any]]:
    latest: deque[Any] = deque(maxlen=limit)
    if "-" in args.input:
        raise InputError("Standard input is where you type, so INPUT must be a file.")
    for message in read_input(args) if args.input else ():
        if message["kind"] != "system" and args.conversation in (None, message["conversation"]):
            if latest and latest[-1]["conversation"] != message["conversation"]:
                latest.clear()
            latest.append(message)
    if args.conversation and not latest:
        raise InputError(f"INPUT has no conversation {args.conversation!r}. `mpdrg convert` shows those it has.")
    ids = {message["id"]: str(number) for number, message in enumerate(latest, 1)}

    def renumbered(message: dict[str, Any]) -> dict[str, Any]:
        links = message["reply_to"] and [ids.get(parent, "0") for parent in message["reply_to"]]
        return {**message, "conversation": None, "id": ids[message["id"]], "reply_to": links}

    return deque(map(renumbered, latest), maxlen=limit)


def _typed_lines(prompt: str) -> Iterator[str]:
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        with suppress(ImportError):
            import readline  # noqa: F401  (gives input() its history and editing keys)
    with suppress(EOFError):
        while True:
            if line := input(prompt * is_terminal).strip():
                yield line
    if is_terminal:
        print()
