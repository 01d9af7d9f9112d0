"""The paper's two claims at a laptop's size. Finished steps are kept in the folder, so it resumes.

python benchmarks/em_claim.py em runs/claim            # does EM beat the labels that it starts from?
python benchmarks/em_claim.py pretraining runs/claim   # does pre-training help fine-tuning?
"""

import argparse
import json
from functools import cache, partial
from pathlib import Path

import numpy as np
from generators import (
    BASE,
    LORA,
    corpus,
    linked_examples,
    outcomes,
    print_table,
    shown,
    train_once,
    trainer_for,
    ubuntu_logs,
)

from transformers_mpdrg.metrics.bootstrap import mean_interval, statistic_interval
from transformers_mpdrg.metrics.responses import corpus_scores, sentence_statistics, tokenize_systems

ALPHA, FINE_TUNING_LINKS = 0.5, 500
# Copying is one of the things measured, so no model is kept from it.
PLAIN_DECODING = {"num_beams": 1, "max_length": 32, "encoder_no_repeat_ngram_size": 0, "no_repeat_ngram_size": 3}


def labelled(examples, labels):
    return examples.remove_columns("addressee").add_column("addressee", np.asarray(labels, dtype=np.int16))


def e_step(first_model, pool, file):
    """The rows that the trainer's second round would select, and their labels."""
    if not file.exists():
        rounds = trainer_for(first_model, pool, num_em_rounds=2, do_e_step=True, alpha=ALPHA).rounds
        rounds.begin(1, None)
        rounds.begin(2, None)
        rows = rounds.state.selected
        file.write_text(json.dumps([rounds.table.order[rows].tolist(), rounds.state.labels[rows].tolist()]))
    return json.loads(file.read_text())


def em_models(folder, first_size, size):
    """One round on previous-message labels, continued for `size` examples on each of three labellings."""
    pool_size = round(size / ALPHA)
    examples = linked_examples(
        ubuntu_logs(), first_size + pool_size, 20, first_labels="previous", hide_given_links=True
    )
    runs = np.random.default_rng(1).permutation(np.arange(len(examples)).reshape(-1, 20)).ravel()
    first, pool = (examples.select(np.sort(rows)) for rows in np.split(runs, [first_size]))
    start = train_once(folder / "first", BASE, lambda: first, **LORA)

    rows, labels = e_step(start, pool, folder / "e_step.json")
    by_em = labelled(pool.select(rows), labels)
    some = pool.select(np.sort(np.random.default_rng(2).permutation(len(pool))[: len(rows)]))
    true = labelled(some, [gold[-1] for gold in some["gold_addressees"]])
    models = {}
    for name, data in {"previous": some, "em": by_em, "true": true}.items():
        right = np.mean([row["addressee"] in row["gold_addressees"] for row in data])
        print(f"{name}: {len(data)} examples, {right:.1%} of their labels right")
        models[name] = train_once(folder / name, start, lambda data=data: data, **LORA)
    return models


def pretraining_models(folder):
    """Fine-tuning only, pre-training only, and both."""
    examples = cache(partial(linked_examples, corpus("discord-eliza", "train.jsonl"), FINE_TUNING_LINKS))
    return {
        "FO": train_once(folder / "FO", BASE, examples, **LORA),
        "PO": "mpdrg-bart-base",
        "PF": train_once(folder / "PF", "mpdrg-bart-base", examples, **LORA),
    }


def measures(result, references):
    """Each measure as a function of the items in a resample."""
    predicted, true = tokenize_systems([result["replies"]], references, java=False)
    (counts,) = sentence_statistics(predicted, true, meteor=False)
    return {
        "Perplexity": lambda items: np.exp(result["loss"][items].sum() / result["tokens"][items].sum()),
        "Nats": lambda items: result["nats"][items].mean(),
        "BLEU-4": lambda items: float(corpus_scores(counts[items].sum(axis=0))["bleu_4"]),
        "Parent among 6": lambda items: result["right"][items].mean(),
        "Echo": lambda items: result["echo"][items].mean(),
    }


def report(models, examples, folder):
    """Every model's scores, and its paired differences from the first."""
    references = [example["response"] for example in examples]
    results = {
        name: outcomes(model, examples, examples, folder / f"{name}.json", **PLAIN_DECODING)
        for name, model in models.items()
    }
    systems = {name: measures(result, references) for name, result in results.items()}
    (baseline_name, baseline), *others = systems.items()
    everything = np.arange(len(examples))

    def intervals(combine, *compared):
        statistics = (partial(combine, *(system[measure] for system in compared)) for measure in baseline)
        return [shown(statistic_interval(statistic, len(examples)), 2) for statistic in statistics]

    def difference(ours, theirs, items):
        return ours(items) - theirs(items)

    def share_closed(ours, ceiling, floor, items):
        return difference(ours, floor, items) / (difference(ceiling, floor, items) or np.nan)

    rows = [[name, *(f"{score(everything):.2f}" for score in system.values())] for name, system in systems.items()]
    rows += [[f"{name} less {baseline_name}", *intervals(difference, system, baseline)] for name, system in others]
    if "em" in systems:
        rows.append(["Share of the gap closed", *intervals(share_closed, systems["em"], systems["true"], baseline)])
    print(
        f"{len(examples)} replies. Previous message: {shown(mean_interval(results[baseline_name]['previous_right']))}"
    )
    print_table(["", *baseline], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("claim", choices=["em", "pretraining"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=800, help="examples in the first round, a multiple of 20")
    parser.add_argument("--continued", type=int, default=600, help="examples in each continuation, a multiple of 10")
    parser.add_argument("--replies", type=int, default=240, help="dev replies to measure on")
    args = parser.parse_args()
    if args.claim == "em":
        models, dev = em_models(args.folder, args.first, args.continued), corpus("ubuntu-irc", "dev")
    else:
        models, dev = pretraining_models(args.folder), corpus("discord-eliza", "dev.jsonl")
    report(models, list(linked_examples(dev, args.replies, 4)), args.folder)


if __name__ == "__main__":
    main()
