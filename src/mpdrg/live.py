"""`mpdrg parse - --live`: JSON Lines in, and each message's row out at once."""

import argparse
import json
import sys
from contextlib import nullcontext

from transformers_mpdrg.core.errors import InputError

from .model_options import scoring_options
from .options import open_output

_CONVERT = "It reads the message table's columns only. Rewrite each line before it arrives, or drop --live."
_WHOLE_CHAT = "It never has the whole chat. Drop one of them."
_REFUSED = {
    **dict.fromkeys(("column", "date_order", "split", "pseudonyms"), _CONVERT),
    **dict.fromkeys(("holdout", "workers"), _WHOLE_CHAT),
    "corrections": "Give a message its `reply_to` as it arrives instead.",
    "model": "It uses the parser alone. Drop one of them.",
    "output": "It writes each row at once, to standard output. Redirect that with > or >>.",
}


def parse_live(args: argparse.Namespace) -> None:
    """Parse the lines of INPUT as they arrive.

    Args:
        args: The flags of `mpdrg parse`.
    """
    from transformers_mpdrg.chat.saving import write_messages
    from transformers_mpdrg.parsing.network.labels import without_link
    from transformers_mpdrg.parsing.parser import DiscourseParser

    _check_flags(args)
    live = DiscourseParser.from_pretrained(args.parser).live()
    (source,) = args.input
    name = "standard input" if source == "-" else source
    with nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as lines, open_output(args) as output:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                message = json.loads(line.decode(args.encoding or "utf-8-sig"))
            except ValueError as error:
                problem = f"{name}, line {number} is not JSON ({error})"
                raise InputError(f"{problem}. With --live, each line is one message as a JSON object.") from error
            try:
                row = live.add(without_link(message) if args.overwrite_given and isinstance(message, dict) else message)
            except InputError as error:
                raise InputError(f"{name}, line {number}: {error}") from error
            write_messages([row], output)
            output.flush()


def _check_flags(args: argparse.Namespace) -> None:
    from transformers_mpdrg.parsing.baselines import RULES

    for flag, remedy in _REFUSED.items():
        if getattr(args, flag) and (flag, args.output) != ("output", "-"):
            raise InputError(f"--live cannot be used with --{flag}. {remedy}")
    scoring_options(args)
    if args.parser in RULES:
        raise InputError(f"--live needs a parser, not the rule {args.parser!r}. Drop --parser, or name a folder.")
    if len(args.input) > 1 or args.format not in (None, "jsonl"):
        raise InputError("--live reads one stream of JSON Lines, such as - for standard input.")
