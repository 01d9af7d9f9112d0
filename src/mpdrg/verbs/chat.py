"""`mpdrg chat`: talk to a model or a memory in the terminal."""

import argparse
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from transformers_mpdrg.core.errors import InputError

from ..answer_options import add_reply_arguments, load_responder, read_chat_to_answer
from ..model_options import add_decoding_arguments
from ..options import add_private_argument, add_reader_arguments
from ..terminal import message_line, printable, reply_lines

Message = dict[str, Any]

SECONDS_BETWEEN_LINES = 1
HELP = """\
TEXT           say TEXT, and get an answer
/as NAME TEXT  add a message from someone else, with no answer yet
/reply [ID]    the bot answers message ID, or one that it picks
/open          the bot answers the latest unanswered question
/all           show its answer to each recent message, and add none of them
/log           show the recent messages
/quit          leave, as Ctrl-D does"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpdrg chat",
        description=f"Talk to a model or a memory in a group chat. Nothing is saved. At the prompt:\n\n{HELP}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("input", nargs="*", metavar="INPUT", help="a chat whose last conversation to go on from")
    add_reply_arguments(parser)
    parser.add_argument("--speaker", default="bot", help="the bot's name in the chat (default: bot)")
    parser.add_argument("--user", default="you", help="your name in the chat (default: you)")
    parser.add_argument("--conversation", help="go on from this conversation of INPUT")
    add_decoding_arguments(parser)
    add_reader_arguments(parser)
    add_private_argument(parser)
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
        except (InputError, OSError) as error:
            # A person can try again, but a script must learn from the exit status that the server failed.
            if isinstance(error, OSError) and not sys.stdin.isatty():
                raise
            print(printable(error), file=sys.stderr)
        sys.stdout.flush()


class Room:
    """The latest messages, and what answers them. Each is shown with a `number` from 1, which is easy to type."""

    def __init__(self, args: argparse.Namespace) -> None:
        from transformers_mpdrg.parsing.network.structure import CHOOSE_CONTEXT

        self.user, self.speaker = args.user, args.speaker
        self.messages = _earlier_messages(args, CHOOSE_CONTEXT)
        self.respond, self.options = load_responder(args)

    def obey(self, line: str) -> None:
        """Act on one typed line."""
        command, *words = line.split(maxsplit=2)
        if not command.startswith("/") or "/" in command[1:]:  # a path is text
            said = self._add(self.user, line)
            is_asked_directly = self.respond.memory is not None or self.respond.follows_instructions
            self._answer({"addressee_id": said["id"]} if is_asked_directly else {})
        elif command == "/as" and len(words) == 2:
            print(message_line(_as_shown(self._add(words[0], words[1]))))
        elif command == "/reply" and len(words) <= 1:
            self._answer({"addressee_id": self._id_of(words[0])} if words else {})
        elif line == "/open":
            self._answer({"addressee": "open"})
        elif line == "/all":
            for reply in self._replies({"addressee": "all"}):
                print(*self._lines(reply), sep="\n")
        elif line == "/log":
            self.show_log()
        else:
            print(HELP, file=sys.stderr)

    def show_log(self) -> None:
        """Print the messages that the model sees."""
        for message in list(self.messages)[-self.respond.window :]:
            print(message_line(_as_shown(message)))

    def _id_of(self, number: str) -> str:
        for message in self.messages:
            if str(message["number"]) == number:
                return message["id"]
        raise InputError(f"There is no message {number}. /log shows the ids.")

    def _replies(self, addressee: dict[str, str]) -> Any:
        if not self.messages:
            raise InputError("There is nothing to answer yet. Say something first.")
        return self.respond({"messages": self.messages, "speaker": self.speaker, **addressee}, **self.options)

    def _answer(self, addressee: dict[str, str]) -> None:
        reply = self._replies(addressee)
        if reply is None:
            raise InputError("No question is open.")
        if not reply["response"]:
            print(*self._lines(reply), sep="\n")
            return
        print(*self._lines(reply, f"[{self.messages[-1]['number'] + 1}] {self.speaker}"), sep="\n")
        self._add(self.speaker, reply["response"], [] if reply["addressee_id"] is None else [reply["addressee_id"]])

    def _lines(self, reply: Message, name: str | None = None) -> list[str]:
        return reply_lines(reply, [_as_shown(message) for message in self.messages], name)

    def _add(self, name: str, text: str, reply_to: list[str] | None = None) -> Message:
        last: Message = self.messages[-1] if self.messages else {"number": 0, "time": None}
        number = last["number"] + 1
        speaker = next((message["speaker"] for message in self.messages if message["speaker_name"] == name), name)
        # An old chat goes on as if hardly any time had passed, or nothing in it would seem worth answering.
        time = None if last["time"] is None else last["time"] + SECONDS_BETWEEN_LINES
        message = {"id": f"typed-{number}", "number": number, "speaker": speaker, "speaker_name": name, "text": text}
        self.messages.append({**message, "time": time, "reply_to": reply_to})
        return self.messages[-1]


def _as_shown(message: Message) -> Message:
    return {**message, "id": message["number"]}


def _earlier_messages(args: argparse.Namespace, limit: int) -> deque[Message]:
    latest: deque[Any] = deque(maxlen=limit)
    if "-" in args.input:
        raise InputError("Standard input is where you type, so INPUT must be a file.")
    for message in read_chat_to_answer(args) if args.input else ():
        if message["kind"] != "system" and args.conversation in (None, message["conversation"]):
            if latest and latest[-1]["conversation"] != message["conversation"]:
                latest.clear()
            latest.append(message)
    if args.conversation and not latest:
        raise InputError(f"INPUT has no conversation {args.conversation!r}. `mpdrg convert` shows those it has.")
    # They keep their ids, by which a memory tells what came before each.
    numbered = ({**message, "conversation": None, "number": number} for number, message in enumerate(latest, 1))
    return deque(numbered, maxlen=limit)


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
