"""`mpdrg parse`: a chat with its links, confidences and threads filled in."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import tee
from typing import TYPE_CHECKING, Any

from transformers_mpdrg.core.errors import InputError

from .live import parse_live
from .model_options import add_scoring_arguments, load_pipeline, scoring_options
from .options import add_input_arguments, add_output_arguments, open_output, read_input

if TYPE_CHECKING:
    from transformers_mpdrg.parsing.network.structure import StructureModel
    from transformers_mpdrg.parsing.training.holdout import Holdout

Rows = Iterable[Mapping[str, Any]]
Rewrite = Callable[[Rows], Rows]  # one row out for each row in
_MOST_WORKERS = 8  # the one process that reads and writes cannot feed more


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
    parser.add_argument(
        "--holdout",
        type=share,
        default=0.0,
        metavar="SHARE",
        help="hide this share of the given links and threads from the parser, and report how many it finds",
    )
    parser.add_argument("--overwrite_given", action="store_true", help="replace given links with predictions")
    parser.add_argument(
        "--live", action="store_true", help="read JSON Lines as they arrive, and write each message's row at once"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes for a long chat (default: one a core, up to 8)"
    )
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
    if not args.model:
        # The parser's matrices are too small to gain from threads, which would only compete with the workers.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from transformers_mpdrg.chat.saving import write_messages
    from transformers_mpdrg.parsing.baselines import RULES, parser_links, rule_links
    from transformers_mpdrg.parsing.network.labels import without_link
    from transformers_mpdrg.parsing.network.structure import StructureModel
    from transformers_mpdrg.parsing.replaced import link_and_report
    from transformers_mpdrg.parsing.training.holdout import Holdout

    if args.live:
        parse_live(args)
        return
    if args.parser in RULES and args.model:
        raise InputError(f"The rule {args.parser!r} gives no probabilities to combine with --model. Drop one of them.")
    if args.workers is not None and (args.workers < 1 or args.model or args.parser in RULES):
        raise InputError("--workers needs a number of 1 or more, and is for the parser alone: no --model and no rule.")
    scoring = scoring_options(args)
    holdout = Holdout(args.holdout)
    hide: Rewrite = partial(map, without_link) if args.overwrite_given else holdout.hide
    with open_output(args, in_place=True) as file:
        messages: Rows = read_input(args)
        link: Rewrite = partial(rule_links, rule=args.parser)
        if args.parser not in RULES:
            structure = StructureModel.from_pretrained(args.parser)
            link = partial(parser_links, structure=structure, workers=args.workers or _usable_cores())
            if args.model:
                structure, link = _with_model(args, structure, scoring)

        def parse(rows: Rows) -> Rows:
            return _checked(rows, link, hide, holdout, args.overwrite_given) if args.holdout else link(hide(rows))

        write_messages(_summarised(link_and_report(parse, messages, partial(print, file=sys.stderr))), file)


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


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


def _checked(
    messages: Rows, link: Rewrite, hide: Rewrite, holdout: "Holdout", overwrite_given: bool
) -> Iterator[Mapping[str, Any]]:
    """Parse without the links that `hide` takes away, score the held-out ones, and put those back in the output."""
    from transformers_mpdrg.parsing.baselines import rule_links
    from transformers_mpdrg.parsing.network.links import ThreadNamer
    from transformers_mpdrg.parsing.training.holdout import Tally, thread_report

    excerpts: list[list[Mapping[str, Any]]] = []
    originals, copies, for_excerpts = tee(messages, 3)
    for_parser, for_baseline = tee(hide(copies))
    parsed, baseline, threads = Tally(), Tally(), ThreadNamer()
    streams = link(for_parser), rule_links(for_baseline, "previous"), holdout.hide_threads(for_excerpts, excerpts)
    for original, row, guess, _ in zip(originals, *streams, strict=True):
        if holdout.holds(original):
            parsed.add(row, original)
            baseline.add(guess, original)
            row = row if overwrite_given else original
        yield {**row, "thread": threads.name({**row, "thread": original["thread"]})}
    report = thread_report(link, excerpts)
    if parsed.total:
        links = f"Found {parsed} of {parsed.total:,} hidden links; the previous message is right for {baseline}."
        report = f"{links}{parsed.caveat}\n{report}".strip()
    nothing = "No link was hidden, so there is no accuracy: --holdout needs a chat with enough given links or threads."
    print(report or nothing, file=sys.stderr)
