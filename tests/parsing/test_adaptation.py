import random

import numpy as np
import pytest
import torch
from parser_chats import chat, help_channel, odd_habit

from transformers_mpdrg.parsing.baselines import parser_links
from transformers_mpdrg.parsing.network.features import Stretch
from transformers_mpdrg.parsing.network.labels import without_link
from transformers_mpdrg.parsing.network.layers import log_softmax, score_pairs
from transformers_mpdrg.parsing.network.structure import Ranking, StructureModel
from transformers_mpdrg.parsing.training import adaptation
from transformers_mpdrg.parsing.training.adaptation import adapt_structure, train_structure
from transformers_mpdrg.parsing.training.evidence import weigh_evidence
from transformers_mpdrg.parsing.training.holdout import accuracy
from transformers_mpdrg.parsing.training.vocabulary import add_words


@pytest.fixture
def model():
    return StructureModel.from_pretrained()


def share_right(model, rows):
    tally = accuracy(parser_links(map(without_link, rows), model), rows)
    return tally.right / tally.total


def test_torch_trains_the_network_that_numpy_runs(model):
    stretch = Stretch(list(filter(None, model.read(help_channel()))), model.rarity)
    features = stretch.features(stretch.index, np.zeros(stretch.size, bool))
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    found = score_pairs(torch, weights, features._make(map(torch.tensor, features)), torch.nn.functional.embedding)
    for tensor, array in zip(found, score_pairs(np, model.weights, features), strict=True):
        np.testing.assert_allclose(tensor.numpy(), array, atol=1e-3, rtol=1e-4)


def test_given_links_teach_a_new_habit(model):
    unseen = odd_habit(100, seed=1)
    assert share_right(model, unseen) < 0.3
    train_structure(model, odd_habit(500), epochs=10)
    assert share_right(model, unseen) > 0.8


def test_posteriors_teach_a_new_habit(model):
    rows = list(map(without_link, odd_habit(800)))
    posteriors = {
        ("chat", row["id"]): Ranking([str(int(row["id"]) - 3)], np.array([0, -np.inf], np.float32)) for row in rows[3:]
    }
    before = share_right(model, odd_habit(100, seed=1))
    for seed in range(4):
        adapt_structure(model, rows, posteriors, seed=seed)
    assert share_right(model, odd_habit(100, seed=1)) > before + 0.3


def test_adapting_is_repeatable_and_leaves_global_randomness_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().numpy().tobytes()

    before, models = states(), [StructureModel.from_pretrained() for _ in range(3)]
    for model, seed in zip(models, (1, 1, 2), strict=True):
        with torch.no_grad():
            adapt_structure(model, list(map(without_link, help_channel()[:80])), {}, seed=seed)
    assert states() == before
    assert all(np.array_equal(models[0].weights[name], array) for name, array in models[1].weights.items())
    assert not np.array_equal(models[0].weights["pair"], models[2].weights["pair"])


def test_many_rounds_on_a_tiny_chat_do_no_harm(model):
    before = share_right(model, help_channel())
    for seed in range(6):
        adapt_structure(model, list(map(without_link, help_channel()[:20])), {}, seed=seed)
    assert share_right(model, help_channel()) > before - 0.03


@pytest.mark.parametrize(
    "rows", [[], chat(("", "joined", {"kind": "system"})), chat(("ana", "")), chat(("a", ""), ("b", ""))]
)
def test_next_to_nothing_leaves_the_weights_finite(model, rows):
    adapt_structure(model, rows, {})
    assert all(np.isfinite(array).all() for array in model.weights.values())


def test_a_long_chat_is_sampled_around_its_labels(monkeypatch):
    monkeypatch.setattr(adaptation, "_MOST_TRAINING_MESSAGES", 2000)
    rows = (
        {"id": str(at), "speaker": "a", "text": "", "reply_to": [] if at // 1000 == 17 else None}
        for at in range(30_000)
    )
    (piece,) = adaptation.training_pieces(rows, seed=0)
    assert (piece[0]["id"], len(piece)) == ("17000", 1000)


def test_words_that_answer_each_other_are_found_without_labels():
    rng, lines = random.Random(0), []
    for _ in range(200):
        question, answer = rng.choice([("ping", "pong"), ("tick", "tock"), ("flip", "flop")])
        lines += [("ana", question), ("bo", rng.choice(["rain", "tea", "ping", "tick", "flip"])), ("cy", answer)]
    unsure = [
        Ranking([str(at) for at in range(max(i - 2, 0), i)], log_softmax(np, np.zeros(min(i, 2) + 1)))
        for i in range(600)
    ]
    evidence = weigh_evidence([chat(*lines)], unsure)
    assert np.mean([option[0] - option[1] for option in evidence[2::3]]) > 0.2


def test_a_chats_own_words_join_the_vocabulary(model, tmp_path):
    known = len(model.vocabulary)
    add_words(model, [chat(*[(speaker, "schaf the") for speaker in ("ana", "bo")] * 3, ("cy", "einmal"))])
    model.save_pretrained(tmp_path)
    loaded = StructureModel.from_pretrained(tmp_path)
    assert loaded.vocabulary[known:] == ["schaf"]
    assert len(loaded.rarity) == len(loaded.weights["words"]) == known + 3
