"""Print the accuracy figures of docs/parser.md. Needs the corpora in MPDRG_DATA.

    python benchmarks/parser_accuracy.py [shipped] [degraded] [choose] [adapted] [trained] [--parser DIR]

With no section named it runs them all.
"""

import argparse
import os
import random
from functools import cache
from pathlib import Path

from transformers_mpdrg.chat.loading import read_messages
from transformers_mpdrg.metrics.links import link_metrics
from transformers_mpdrg.parsing.baselines import rule_links
from transformers_mpdrg.parsing.network.labels import without_link
from transformers_mpdrg.parsing.network.structure import CHOOSE_CONTEXT
from transformers_mpdrg.parsing.parser import DiscourseParser
from transformers_mpdrg.parsing.training.augmentation import drop_names, scramble
from transformers_mpdrg.parsing.training.examples import conversations_of, labelled_pieces
from transformers_mpdrg.parsing.training.holdout import Holdout

SCORES = ("link_f1", "vi", "one_to_one", "exact_f1", "calibration_error")


@cache
def corpus(path):
    return list(read_messages(Path(os.environ["MPDRG_DATA"], path), quiet=True))


def hidden(rows):
    return map(without_link, rows)


def show(name, predictions, references):
    scores = link_metrics(predictions, references)
    cells = "".join("        -" if scores[key] is None else f"{scores[key]:9.1f}" for key in SCORES)
    print(f"{name:<48}{scores['num_messages']:>9}{cells}", flush=True)


def shipped(load):
    for path in ("ubuntu-irc/dev", "ubuntu-irc/test", "molweni/test.json", "stac/test.json", "linux-irc"):
        rows = corpus(path)
        show(f"{path}: previous message", rule_links(hidden(rows), "previous"), rows)
        show(f"{path}: mention rule", rule_links(hidden(rows), "mention"), rows)
        show(f"{path}: parser", load().stream(hidden(rows)), rows)


def degraded(load):
    """Ubuntu's dev logs with one kind of evidence taken away."""
    rng, pieces = (
        random.Random(0),
        [p for log in conversations_of(corpus("ubuntu-irc/dev")) for p in labelled_pieces(log)],
    )
    changes = {
        "spoken lines": list,
        "no times": lambda piece: [{**row, "time": None} for row in piece],
        "letters enciphered": lambda piece: scramble(piece, rng),
        "no names": lambda piece: drop_names(piece, 1, rng),
    }
    for name, change in changes.items():
        rows = [row for piece in pieces for row in change(piece)]
        show(f"ubuntu-irc/dev, {name}", load().stream(hidden(rows)), rows)
    show("ubuntu-irc/dev, spoken lines: previous message", rule_links(hidden(rows), "previous"), rows)


def choose(load):
    """Every other labelled reply of Ubuntu's dev logs, from its speaker alone. No links are given."""
    structure, outcomes = load().structure, []
    for log in conversations_of(corpus("ubuntu-irc/dev")):
        unlinked = list(hidden(log))
        for index, row in enumerate(log):
            if row["reply_source"] == "given" and row["reply_to"] and index % 2 == 0:
                context = unlinked[max(index - CHOOSE_CONTEXT, 0) : index]
                ranking = structure.choose(context, row["speaker"])
                others = [earlier["id"] for earlier in context if earlier["speaker"] != row["speaker"]]
                guesses = ranking.ids[ranking.log_probs[:-1].argmax()], others[-1]
                to_another = any(parent in others for parent in row["reply_to"])
                best_other = max(
                    zip(ranking.log_probs, ranking.ids, strict=False), key=lambda o: (o[1] in others, o[0])
                )
                outcomes.append([to_another, *(guess in row["reply_to"] for guess in (*guesses, best_other[1]))])
    for name, column, kept in [("replies", 1, outcomes), ("replies to someone else", 3, [o for o in outcomes if o[0]])]:
        chosen, baseline = (100 * sum(outcome[at] for outcome in kept) / len(kept) for at in (column, 2))
        print(
            f"choose, {len(kept)} {name}: {chosen:.1f}%; the last message by someone else: {baseline:.1f}%", flush=True
        )


def adapted(load):
    tenth = Holdout(0.9)
    for name, hide in [("no links", hidden), ("10% of links", tenth.hide)]:
        parser = load()
        parser.adapt(list(hide(corpus("stac/train.json"))))
        show(
            f"stac/test: adapted to train, {name}",
            parser.stream(hidden(corpus("stac/test.json"))),
            corpus("stac/test.json"),
        )

    parser, ubuntu = load(), corpus("ubuntu-irc/dev")
    parser.adapt(list(hidden(ubuntu)))
    show("ubuntu-irc/dev: adapted, no links", parser.stream(hidden(ubuntu)), ubuntu)

    # There is one log, so it is adapted to and scored; with 10% of its links given, on the other 90%.
    linux = corpus("linux-irc")
    rest = [row if tenth.holds(row) or row["kind"] == "system" else without_link(row) for row in linux]
    show("linux-irc, 90%: parser", load().stream(hidden(linux)), rest)
    for name, rows in [("no links", list(hidden(linux))), ("10% of links", list(tenth.hide(linux)))]:
        parser = load()
        parser.adapt(rows)
        if name == "no links":
            show(f"linux-irc: adapted, {name}", parser.stream(rows), linux)
        show(f"linux-irc, 90%: adapted, {name}", parser.stream(rows), rest)


def trained(load):
    parser, test = load(), corpus("stac/test.json")
    parser.train(corpus("stac/train.json"))
    show("stac/test: trained on train", parser.stream(hidden(test)), test)


def main():
    sections = {section.__name__: section for section in (shipped, degraded, choose, adapted, trained)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--parser", help="a folder, in place of the shipped parser")
    args = parser.parse_args()
    if not os.environ.get("MPDRG_DATA") or not set(args.sections) <= set(sections):
        parser.error(f"set MPDRG_DATA to the folder of corpora, and choose sections from {', '.join(sections)}")
    print(f"{'':<48}{'messages':>9}{'link F1':>9}{'VI':>9}{'1-to-1':>9}{'exact':>9}{'ECE':>9}")
    for name in args.sections or sections:
        sections[name](lambda: DiscourseParser.from_pretrained(args.parser))


if __name__ == "__main__":
    main()
