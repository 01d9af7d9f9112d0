"""`mpdrg evaluate`: score responses or reply links against references."""

import argparse
import json
import sys
from typing import Any

from transformers_mpdrg.core.errors import InputError

from ..options import add_output_arguments, add_reader_arguments, open_output, reader_options


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mpdrg evaluate", description="Score predictions against references, as one JSON object."
    )
    kinds = parser.add_subparsers(dest="kind", required=True)
    responses = kinds.add_parser(
        "responses",
        help="BLEU, METEOR, ROUGE-L, distinct-n and length",
        description="Each file has one response a line, or is JSON Lines with a `response` or `text` key.",
    )
    links = kinds.add_parser(
        "links",
        help="link F1, accuracy by confidence and thread scores",
        description="Both are chats, matched by conversation and id. The reading flags apply to the references.",
    )
    for kind in (responses, links):
        kind.add_argument("--predictions", required=True, metavar="FILE", help="what to score; - for standard input")
        kind.add_argument("--references", required=True, metavar="FILE", help="the right answers")
        add_output_arguments(kind)
    responses.add_argument("--no_meteor", action="store_true", help="run no Java: faster, and without METEOR")
    add_reader_arguments(links)
    return parser


def run(args: argparse.Namespace) -> None:
    """Print the scores."""
    with open_output(args, args.predictions, args.references) as file:
        scores = _score_responses(args) if args.kind == "responses" else _score_links(args)
        print(json.dumps(scores, indent=2), file=file)


def _score_responses(args: argparse.Namespace) -> dict[str, Any]:
    from transformers_mpdrg.metrics.inputs import read_responses
    from transformers_mpdrg.metrics.responses import response_metrics

    predictions, references = read_responses(args.predictions), read_responses(args.references)
    if len(predictions) != len(references) or not references:
        raise InputError(
            f"{args.predictions} has {len(predictions):,} responses and {args.references} has {len(references):,}. "
            "Give one prediction for each reference; an empty line counts, and text with line breaks needs JSON Lines."
        )
    scores = response_metrics(predictions, references, meteor=not args.no_meteor)
    if "meteor_unavailable" in scores:
        print(scores["meteor_unavailable"], file=sys.stderr)
    return scores


def _score_links(args: argparse.Namespace) -> dict[str, Any]:
    from transformers_mpdrg.chat.errors import ChatError
    from transformers_mpdrg.chat.loading import read_messages
    from transformers_mpdrg.metrics.links import link_metrics

    try:
        scores = link_metrics(read_messages(args.predictions), read_messages(args.references, **reader_options(args)))
    except ChatError:
        raise
    except ValueError as error:
        raise InputError(f"{args.predictions} against {args.references}: {error}") from error
    if scores["num_unpredicted"]:
        print(
            f"Scored messages with no predicted link, counted as wrong: {scores['num_unpredicted']:,}", file=sys.stderr
        )
    if scores["num_given_predictions"]:
        print(
            f"Predictions marked as given links: {scores['num_given_predictions']:,}. If they were copied from the "
            "references, the scores are too high; see `mpdrg parse --help` for predicting those links too.",
            file=sys.stderr,
        )
    return scores
