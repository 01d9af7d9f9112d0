"""EM on a chat whose true addressees are known by construction."""

import random

import pytest
from tiny import NAMES, TOPICS, tiny_model, tiny_trainer

import transformers_mpdrg as mp

CANDIDATES = 4


def planted_examples(count, seed, hidden):
    """Four people each raise a topic, and a fifth answers one of them.

    The first label is always the previous message, which is right for about 45%.
    """
    rng, chat = random.Random(seed), []
    for number in range(count):
        topics = rng.sample(TOPICS, CANDIDATES)
        parent = rng.choices(range(CANDIDATES), [2, 2, 2, 5])[0]
        turns = [{"text": topic, "is_target": False} for topic in topics]
        turns.append({"text": topics[parent], "reply_to": [str(parent)]})
        chat += [
            {"conversation": str(number), "speaker": name, **turn} for name, turn in zip(NAMES, turns, strict=True)
        ]
    return mp.make_examples(chat, CANDIDATES, first_labels="previous", hide_given_links=hidden)


@pytest.mark.parametrize("kind", ["input", "shared"])
def test_em_recovers_the_addressees_and_training_without_it_does_not(tmp_path, kind):
    train, unseen = planted_examples(1600, 0, hidden=True), planted_examples(300, 1, hidden=False)
    accuracy = {}
    for do_e_step in (True, False):
        trainer = tiny_trainer(
            tmp_path / str(do_e_step),
            model=tiny_model(kind, listens=False, dropout=0.0, decoder_layers=1, init_std=0.1),
            train=train,
            do_e_step=do_e_step,
            num_em_rounds=4,
            # EM needs a first model that beats chance, and then examples whose labels it has not memorised.
            shard_size=400,
            m_step_size=3200,
            alpha=0.5,
            per_device_train_batch_size=16,
            learning_rate=3e-3,
            addressee_learning_rate=1e-2,
            save_strategy="no",
        )
        trainer.train()
        assert trainer.history["rounds"][0]["selected_accuracy"] <= 50
        accuracy[do_e_step] = trainer.evaluate(unseen)["eval_accuracy"]
    print(f"with EM {accuracy[True]:.1f}, without {accuracy[False]:.1f}")
    assert accuracy[True] >= 90
    assert accuracy[True] >= accuracy[False] + 15
