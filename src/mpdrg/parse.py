"""`mpdrg parse`: a chat with its links, confidences and threads filled in."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import tee
from typing import TYPE_CHECKING, Any

from transformers_mpdrg.core.errors import InputError

from .model_options import add_scoring_arguments, load_pipeline, scoring_options
from .options import add_input_arguments, add_output_arguments, open_output, read_input

if TYPE_CHECKING:
    from transformers_mpdrg.parsing.network.structure import StructureModel
    from transformers_mpdrg.parsing.training.holdout import Holdout

Rows = Iterable[Mapping[str, Any]]
Rewrite = Callable[[Rows], Rows]  # one row out for each row in


def build_parser() -> argparse.ArgumentParser:
    """The verb's flags."""
    parser = argparse.ArgumentParser(
        prog="mpdrg parse", description="Fill in a chat's reply links, confidences and threads, as JSON Lines."
    )
    add_input_arguments(parser)
    parser.add_argument(
        "--parser",
        help="a trained parser's folder, or the rule `previous` or `mention` (default: the shipped parser)",
    )
    parser.add_argument("--adapt", action="store_true", help="adapt the parser to this chat first; needs no links")
    parser.add_argument(
        "--holdout",
        type=share,
        default=0.0,
        metavar="SHARE",
        help="hide this share of the given links from the parser, and report how many it finds",
    )
    parser.add_argument("--overwrite_given", action="store_true", help="replace given links with predictions")
    add_output_arguments(parser)
    add_scoring_arguments(parser)
    return parser


def share(text: str) -> float:
    """A flag's value from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"expected a share from 0 to 1, such as 0.2, not {text}")
    return float(text)


def run(args: argparse.Namespace) -> None:
    """Parse INPUT."""
    from transformers_mpdrg.chat.saving import write_messages
    from transformers_mpdrg.parsing.baselines import RULES, parser_links, rule_links
    from transformers_mpdrg.parsing.network.labels import without_link
    from transformers_mpdrg.parsing.network.structure import StructureModel
    from transformers_mpdrg.parsing.training.holdout import Holdout

    if args.parser in RULES and args.adapt:
        raise InputError(f"The rule {args.parser!r} has nothing to adapt. Drop --adapt, or --parser.")
    if args.parser in RULES and args.model:
        raise InputError(f"The rule {args.parser!r} gives no probabilities to combine with --model. Drop one of them.")
    scoring = scoring_options(args)
    holdout = Holdout(args.holdout)
    hide: Rewrite = partial(map, without_link) if args.overwrite_given else holdout.hide
    with open_output(args, in_place=True) as file, ExitStack() as resources:
        messages: Rows = read_input(args)
        link: Rewrite = partial(rule_links, rule=args.parser)
        if args.parser not in RULES:
            structure = StructureModel.from_pretrained(args.parser)
            link = partial(parser_links, structure=structure)
            if args.model:
                structure, link = _with_model(args, structure, scoring)
            if args.adapt:
                messages = _adapted(structure, messages, hide, resources)
        if args.holdout:
            rows: Rows = _checked(messages, link, hide, holdout, args.overwrite_given)
        else:
            rows = link(hide(messages))
        write_messages(_summarised(rows), file)


def _summarised(rows: Rows) -> Iterator[Mapping[str, Any]]:
    replies = starts = 0
    for row in rows:
        if row["reply_source"] not in (None, "given") and row["kind"] != "system":
            replies += bool(row["reply_to"])
            starts += not row["reply_to"]
        yield row
    print(f"Predicted {replies:,} reply links and {starts:,} thread starts.", file=sys.stderr)


def _with_model(
    args: argparse.Namespace, structure: "StructureModel", scoring: dict[str, Any]
) -> tuple["StructureModel", Rewrite]:
    """The structural model in use, which is --model's own unless --parser names one, and a linker with both."""
    from tqdm import tqdm

    from transformers_mpdrg.pipelines.reply_parsing import model_links

    parse = load_pipeline("reply-parsing", args)
    if args.parser:
        parse.processor.structure = structure

    def link(messages: Rows) -> Rows:
        rows = model_links(parse.model, parse.processor, messages, **scoring)
        return tqdm(rows, unit=" messages", smoothing=0, leave=False, disable=None)

    return parse.processor.structure, link


def _adapted(structure: "StructureModel", messages: Rows, hide: Rewrite, resources: ExitStack) -> Rows:
    """Adapt, and return the messages again. They wait in a file, as standard input can be read only once."""
    from transformers_mpdrg.chat.saving import write_messages
    from transformers_mpdrg.parsing.training.adaptation import adapt_to_chat

    spool = resources.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n"))  # noqa: SIM115
    write_messages(messages, spool)
    spool.seek(0)
    print("Adapting the parser to this chat...", file=sys.stderr)
    adapt_to_chat(structure, hide(map(json.loads, spool)))
    spool.seek(0)
    return map(json.loads, spool)


def _checked(
    messages: Rows, link: Rewrite, hide: Rewrite, holdout: "Holdout", overwrite_given: bool
) -> Iterator[Mapping[str, Any]]:
    """Parse without the links that `hide` takes away, score the held-out ones, and put those back in the output."""
    from transformers_mpdrg.parsing.baselines import rule_links
    from transformers_mpdrg.parsing.network.links import ThreadNamer
    from transformers_mpdrg.parsing.training.holdout import Tally

    originals, copies = tee(messages)
    for_parser, for_baseline = tee(hide(copies))
    parsed, baseline, threads = Tally(), Tally(), ThreadNamer()
    for original, row, guess in zip(originals, link(for_parser), rule_links(for_baseline, "previous"), strict=True):
        if holdout.holds(original):
            parsed.add(row, original)
            baseline.add(guess, original)
            row = row if overwrite_given else original
        yield {**row, "thread": threads.name({**row, "thread": original["thread"]})}
    if parsed.total:
        report = f"Found {parsed} of {parsed.total:,} hidden links; the previous message is right for {baseline}."
        report += parsed.caveat
    else:
        report = "No link was hidden, so there is no accuracy: --holdout needs a chat with enough given links."
    print(report, file=sys.stderr)
