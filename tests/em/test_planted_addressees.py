"""EM on a chat whose true addressees are known by construction."""

import random

import numpy as np
from runs import skip_the_curve
from tiny import NAMES, TOPICS, tiny_model, tiny_trainer

import transformers_mpdrg as mp

CANDIDATES = 4
SEEDS = (0, 1, 2)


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


def trained(folder, seed, *, do_e_step):
    """Nothing that it sees has a link, and it saves and chooses its round as by default."""
    trainer = tiny_trainer(
        folder,
        model=tiny_model(seed=seed, listens=False, dropout=0.0, decoder_layers=1, init_std=0.1),
        train=planted_examples(2400, seed, with_links=False),
        validation=planted_examples(100, seed + 100, with_links=False),
        seed=seed,
        do_e_step=do_e_step,
        num_em_rounds=3,
        # EM needs a first model that beats chance, and then examples whose labels it has not memorised.
        shard_size=800,
        m_step_size=3200,
        alpha=0.7,
        per_device_train_batch_size=16,
        learning_rate=3e-3,
        addressee_learning_rate=2e-2,
    )
    trainer.train()
    return trainer


def test_em_returns_a_better_model_than_training_on_the_first_labels(tmp_path, monkeypatch):
    skip_the_curve(monkeypatch.setattr)
    unseen = planted_examples(300, 1000, with_links=True)
    accuracy, perplexity = np.zeros((2, len(SEEDS), 2))
    for row, seed in enumerate(SEEDS):
        for column, do_e_step in enumerate((True, False)):
            metrics = trained(tmp_path / f"{seed}-{do_e_step}", seed, do_e_step=do_e_step).evaluate(unseen)
            accuracy[row, column], perplexity[row, column] = metrics["eval_accuracy"], metrics["eval_perplexity"]
    print(f"With EM and without, by seed: accuracy\n{accuracy.round(1)}\nperplexity\n{perplexity.round(2)}")

    # EM can stall where the first round learned little, so the claim is about the median seed.
    with_em, without = np.median(accuracy, axis=0)
    assert with_em >= 90 and with_em >= without + 5
    with_em, without = np.median(perplexity, axis=0)
    assert with_em < without - 0.1
