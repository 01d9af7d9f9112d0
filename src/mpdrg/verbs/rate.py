"""`mpdrg rate`: blind rating sheets for human evaluation."""

import argparse
import json
import os
import sys

from transformers_mpdrg.core.errors import InputError

from ..options import add_output_arguments, check_output, open_output


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mpdrg rate", description="Export and score blind rating sheets.")
    steps = parser.add_subparsers(dest="step", required=True)
    export = steps.add_parser("export", help="write a shuffled CSV sheet, and its key")
    export.add_argument("contexts", metavar="CONTEXTS", help="JSON Lines: messages, addressee, speaker and response")
    export.add_argument(
        "systems", nargs="+", type=_named_file, metavar="NAME=FILE", help="a system's responses, one for each context"
    )
    export.add_argument("--key", required=True, metavar="FILE", help="where to write the key; keep it from the raters")
    export.add_argument("--num_items", type=int, default=100, help="how many contexts to sample (default: 100)")
    export.add_argument("--seed", type=int, default=0, help="seed of the sample and the shuffle (default: 0)")
    score = steps.add_parser("score", help="mean score, Fleiss' kappa and share of best, from filled sheets")
    score.add_argument("sheets", nargs="+", metavar="SHEET", help="a filled CSV sheet, one for each rater")
    score.add_argument("--key", required=True, metavar="FILE", help="the key that `export` wrote")
    for step in (export, score):
        add_output_arguments(step)
    return parser


def run(args: argparse.Namespace) -> None:
    """Export a sheet, or score filled ones."""
    if args.output and os.path.realpath(args.output) == os.path.realpath(args.key):
        raise InputError(f"-o and --key both name {args.key}. Choose another file for one of them.")
    if args.step == "export":
        _export(args)
        return
    from transformers_mpdrg.report.rating_scores import read_rating_key, score_rating_sheets

    with open_output(args, *args.sheets) as file:
        print(json.dumps(score_rating_sheets(args.sheets, read_rating_key(args.key)), indent=2), file=file)


def _export(args: argparse.Namespace) -> None:
    from transformers_mpdrg.chat.saving import open_text_output
    from transformers_mpdrg.metrics.inputs import read_json_rows, read_responses
    from transformers_mpdrg.report.rating_sheet import check_context, write_rating_sheet

    systems = {name: read_responses(path) for name, path in args.systems}
    if len(systems) < len(args.systems):
        raise InputError("Two systems have the same NAME. Give each its own.")
    contexts = read_json_rows(args.contexts)
    for place, context in contexts.items():
        check_context(context, place)
    inputs = [args.contexts, *(path for _, path in args.systems)]
    check_output(args.key, inputs)
    with open_text_output(args.key, overwrite=args.overwrite) as key_file, open_output(args, *inputs) as sheet:
        key = write_rating_sheet(list(contexts.values()), systems, sheet, num_items=args.num_items, seed=args.seed)
        json.dump(key, key_file, indent=1)
    print(
        "Give each rater a copy of the sheet. They enter 1 or 0 for relevance, fluency and informativeness on every "
        f"row, and 1 under best for each item's best response. Keep {args.key} from them.",
        file=sys.stderr,
    )


def _named_file(text: str) -> tuple[str, str]:
    name, separator, path = text.partition("=")
    if not (name and separator and path):
        raise argparse.ArgumentTypeError(f"expected NAME=FILE, as in em=predictions.txt, not {text!r}")
    return name, path
