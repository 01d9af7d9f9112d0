"""EM on a chat whose true addressees are known by construction. Running this file prints the table in the results."""

import random
import tempfile

import pytest
from runs import skip_the_curve
from tiny import NAMES, TOPICS, tiny_model, tiny_trainer
from transformers import TrainerCallback

import transformers_mpdrg as mp
from transformers_mpdrg.core.markdown import markdown_table

CANDIDATES = 4
SEEDS = range(5)
# A tiny random model needs these to learn anything in seconds.
SIZE_OF_THE_RUN = {"num_em_rounds": 3, "per_device_train_batch_size": 16, "learning_rate": 3e-3}
# EM needs a first model that beats chance, and then examples whose labels it has not memorised.
SETTINGS = {"prior": "uniform", "alpha": 0.7, "shard_size": 800, "m_step_size": 3200, "addressee_learning_rate": 2e-2}


def planted_examples(count, seed, *, with_links):
    """Four people each raise a topic, and a fifth answers one of them.

    The first label is always the previous message, which is right for about 60%.
    """
    rng, chat = random.Random(seed), []
    for number in range(count):
        topics = rng.sample(TOPICS, CANDIDATES)
        parent = rng.choices(range(CANDIDATES), [2, 2, 2, 9])[0]
        turns = [{"text": topic, "is_target": False} for topic in topics]
        turns.append({"text": topics[parent], "reply_to": [str(parent)] if with_links else None})
        chat += [
            {"conversation": str(number), "speaker": name, **turn} for name, turn in zip(NAMES, turns, strict=True)
        ]
    return mp.make_examples(chat, CANDIDATES, first_labels="previous")


def trained(folder, seed, unseen, *, dropout, **settings):
    """The returned model's metrics on `unseen`, and each round's accuracy there. Nothing else has a link."""
    by_round = []

    class MeasureEachRound(TrainerCallback):
        def on_epoch_end(self, *args, **kwargs):
            by_round.append(trainer.predict(unseen).metrics["test_accuracy"])

    trainer = tiny_trainer(
        folder,
        model=tiny_model(seed=seed, listens=False, dropout=dropout, decoder_layers=1, init_std=0.1),
        train=planted_examples(2400, seed, with_links=False),
        validation=planted_examples(100, seed + 100, with_links=False),
        callbacks=[MeasureEachRound],
        seed=seed,
        keep_better_labels=None,
        **SIZE_OF_THE_RUN | settings,
    )
    trainer.train()
    return trainer.evaluate(unseen), by_round


@pytest.fixture(scope="module")
def unseen():
    return planted_examples(300, 1000, with_links=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_em_finds_the_addressees_and_returns_its_best_round(seed, unseen, tmp_path, monkeypatch):
    skip_the_curve(monkeypatch.setattr)
    metrics, by_round = trained(tmp_path, seed, unseen, dropout=0.0, **SETTINGS)
    assert metrics["eval_accuracy"] >= max(95, max(by_round) - 1), by_round
    assert metrics["eval_perplexity"] < 1.25  # the first labels alone leave it at about 1.5


if __name__ == "__main__":
    runs = {
        "EM": {"dropout": 0.0, **SETTINGS},
        "No E-step": {"dropout": 0.0, **SETTINGS, "do_e_step": False},
        "EM, default settings": {"dropout": 0.1, "prior": "structure"},
    }
    test_set, rows = planted_examples(300, 1000, with_links=True), [[seed] for seed in SEEDS]
    for row in rows:
        for settings in runs.values():
            with tempfile.TemporaryDirectory() as folder:
                metrics, by_round = trained(folder, row[0], test_set, **settings)
            row.append(
                f"{by_round[0]:.1f} to {metrics['eval_accuracy']:.1f}, perplexity {metrics['eval_perplexity']:.2f}"
            )
    print(markdown_table(["Seed", *runs], rows))
