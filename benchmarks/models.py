"""Compare trained or stock models on the same replies of ubuntu-irc dev. Needs the corpora in MPDRG_DATA."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

import transformers_mpdrg as mp
from transformers_mpdrg.core.priors import DEFAULT_LIKELIHOOD_WEIGHT
from transformers_mpdrg.data.corpus import Corpus
from transformers_mpdrg.em.outcomes import latest_parent, outcomes
from transformers_mpdrg.em.selection import fit_likelihood_weight
from transformers_mpdrg.em.validation import Validation
from transformers_mpdrg.metrics.bootstrap import mean_interval, ratio_interval
from transformers_mpdrg.metrics.confidence import top_share_accuracy

SAMPLE_REPLIES = 4


def answerable(args):
    """A fixed sample of the messages that have a full window and a given parent in it."""
    chat = mp.load_chat(Path(os.environ["MPDRG_DATA"], "ubuntu-irc", "dev"), quiet=True)
    corpus = Corpus(mp.make_examples(chat, args.window, first_labels="previous", hide_given_links=True), "dev")
    rows = np.flatnonzero(corpus.has_gold & (corpus.context_sizes == args.window))
    rows = np.random.default_rng(0).permutation(rows[corpus.gold(rows)[:, : args.window].any(1)])[: args.examples]
    return Validation(corpus, np.sort(rows), np.zeros(len(corpus), dtype=bool))


def measure(name, validation, args, scratch):
    processor = mp.AddresseeProcessor.from_pretrained(name, max_context_length=128, max_response_length=32)
    processor.structure = mp.DiscourseParser.from_pretrained().structure
    settings = mp.EMTrainingArguments(scratch, new_thread_candidate=False)
    trainer = mp.EMTrainer(name, settings, processing_class=processor)
    evidence = trainer.evaluator.score(validation)
    gold, labels = evidence.gold, latest_parent(evidence.gold)
    values = outcomes(evidence, DEFAULT_LIKELIHOOD_WEIGHT)
    weights = {}
    for weight in (0, 0.1, 0.2, 0.3, 0.5, 1):
        weights[weight] = 100 * outcomes(evidence, weight)["correct"].mean()
    some = np.linspace(0, len(labels), SAMPLE_REPLIES + 2).astype(int)[1:-1]
    rows = validation.rows[some]
    replies = trainer.inference.generate(validation.corpus, rows, labels[some].tolist())
    truths = [row["response"] for row in validation.corpus.take(rows)]
    asked = [row["messages"][at]["text"] for row, at in zip(validation.corpus.take(rows), labels[some], strict=True)]
    right = values["likelihood_correct"]
    return right, {
        "model": name,
        "accuracy": mean_interval(100 * right),
        "top30_accuracy": top_share_accuracy(right.astype(bool), values["likelihood_confidence"], 0.3),
        "previous_message": mean_interval(100 * values["previous_correct"]),
        "perplexity": ratio_interval(-values["log_likelihood"], values["tokens"], transform=np.exp),
        "addressee_gain": mean_interval(values["addressee_gain"][~np.isnan(values["addressee_gain"])]),
        "accuracy_with_the_parser_by_weight": weights,
        "fitted_weight": fit_likelihood_weight(evidence.log_prior, evidence.log_likelihood, gold),
        "replies": [
            dict(zip(("to", "reply", "true"), row, strict=True)) for row in zip(asked, replies, truths, strict=True)
        ],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="run folders or Hub names; differences are from the first")
    parser.add_argument("--examples", type=int, default=400)
    parser.add_argument("--window", type=int, default=6)
    args = parser.parse_args()
    validation, first = answerable(args), None
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.models:
            with redirect_stdout(sys.stderr):
                right, result = measure(name, validation, args, scratch)
            first = right if first is None else first
            print(
                json.dumps(result | {"accuracy_difference": mean_interval(100 * right, baseline=100 * first)}),
                flush=True,
            )


if __name__ == "__main__":
    main()
