"""`mpdrg train-parser`: the discourse parser, trained on a chat's given links and known threads."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path

from transformers_mpdrg.core.errors import InputError

from .options import add_input_arguments, read_input
from .parse import share


def build_parser() -> argparse.ArgumentParser:
    """The verb's flags."""
    parser = argparse.ArgumentParser(
        prog="mpdrg train-parser", description="Train the discourse parser on a chat's reply links or threads."
    )
    add_input_arguments(parser)
    parser.add_argument("--output_dir", required=True, metavar="DIR", help="where to write parser.safetensors")
    parser.add_argument("--parser", metavar="DIR", help="the parser to start from (default: the shipped one)")
    parser.add_argument("--epochs", type=float, default=6.0, help="passes over the chat (default: 6)")
    parser.add_argument(
        "--holdout",
        type=share,
        default=0.1,
        metavar="SHARE",
        help="keep this share of the links and threads out of training, to score and to calibrate (default: 0.1)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same parser (default: 0)")
    parser.add_argument("--overwrite", action="store_true", help="replace the parser in DIR if it has one")
    return parser


def run(args: argparse.Namespace) -> None:
    """Train on INPUT."""
    from tqdm import tqdm

    from transformers_mpdrg.parsing.baselines import parser_links, rule_links
    from transformers_mpdrg.parsing.network.labels import Row, without_link
    from transformers_mpdrg.parsing.network.structure import PARSER_FILE, StructureModel
    from transformers_mpdrg.parsing.training.calibration import calibrate
    from transformers_mpdrg.parsing.training.examples import has_label
    from transformers_mpdrg.parsing.training.holdout import Holdout, accuracy, thread_report, thread_scores
    from transformers_mpdrg.parsing.training.training import as_conversations, train_structure, training_pieces

    target = Path(args.output_dir, PARSER_FILE)
    if target.exists() and not args.overwrite:
        raise FileExistsError(f"{target} already exists. Choose another --output_dir, or pass --overwrite.")
    if args.holdout == 1 or not 0 < args.epochs < float("inf") or args.seed < 0:
        raise InputError("Give --holdout below 1, --epochs above 0, and --seed of 0 or more.")
    structure = StructureModel.from_pretrained(args.parser)
    messages = as_conversations(training_pieces(read_input(args), args.seed))
    holdout = Holdout(args.holdout, args.seed)
    excerpts: list[list[Row]] = []
    shown = list(holdout.hide(holdout.hide_threads(messages, excerpts)))
    if not any(map(has_label, shown)):
        raise InputError(f"--holdout {args.holdout} leaves no link or thread to train on. Give a smaller share, or 0.")
    os.makedirs(args.output_dir, exist_ok=True)
    held_out = [row if holdout.holds(row) else without_link(row) for row in messages]
    unlinked = list(map(without_link, messages))
    link = partial(parser_links, structure=structure)

    links_before = accuracy(link(unlinked), held_out) if any(map(holdout.holds, messages)) else None
    threads_before = thread_scores(link, excerpts)
    with tqdm(total=100, desc="Training", unit="%", disable=None) as bar:
        train_structure(structure, shown, args.epochs, args.seed, lambda done: bar.update(int(100 * done) - bar.n))
    if links_before:
        calibrate(structure, held_out)
        links = accuracy(link(unlinked), held_out)
        baseline = accuracy(rule_links(unlinked, "previous"), held_out)
        print(
            f"Finds {links} of {links.total:,} held-out links, and found {links_before} before training; "
            f"the previous message is right for {baseline}.{links.caveat}",
            file=sys.stderr,
        )
    if threads_before:
        print(thread_report(link, excerpts, threads_before), file=sys.stderr)
    if args.holdout and not links_before and not threads_before:
        print("The chat is too small to hold anything out, so there is no score.", file=sys.stderr)
    structure.save_pretrained(args.output_dir)
    print(f"Wrote {target}. Use it with `mpdrg parse INPUT --parser {args.output_dir}`.", file=sys.stderr)
