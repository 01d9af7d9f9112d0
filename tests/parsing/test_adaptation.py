import random
from functools import partial

import numpy as np
import pytest
import torch
from parser_chats import chat, help_channel, odd_habit, odd_threads
from runs import keep_every_adaptation

from transformers_mpdrg.parsing.baselines import parser_links
from transformers_mpdrg.parsing.network.features import describe
from transformers_mpdrg.parsing.network.labels import without_link
from transformers_mpdrg.parsing.network.layers import Network, log_softmax
from transformers_mpdrg.parsing.network.stretch import Stretch
from transformers_mpdrg.parsing.network.structure import PARSER_VERSION, Ranking, StructureModel
from transformers_mpdrg.parsing.training import adaptation
from transformers_mpdrg.parsing.training.adaptation import adapt_structure, adapt_to_chat, train_structure
from transformers_mpdrg.parsing.training.evidence import weigh_evidence
from transformers_mpdrg.parsing.training.examples import agrees_with_label, threads_as_labels
from transformers_mpdrg.parsing.training.holdout import accuracy, thread_scores
from transformers_mpdrg.parsing.training.tensors import TorchNetwork
from transformers_mpdrg.parsing.training.vocabulary import add_words


@pytest.fixture
def model():
    return StructureModel.from_pretrained()


def share_right(model, rows):
    tally = accuracy(parser_links(map(without_link, rows), model), rows)
    return tally.right / tally.total


def test_torch_trains_the_network_that_numpy_runs(model):
    stretch = Stretch(list(filter(None, model.read(help_channel()))))
    yes = np.ones(stretch.size, bool)
    features = describe(stretch, stretch.index, yes, yes, model.rarity, PARSER_VERSION)
    network, tensors = TorchNetwork(model, 0, torch.Generator()), features._make(map(torch.tensor, features))
    found = network.score_pairs(tensors, network.encode(tensors))
    for tensor, array in zip(found, Network(model.weights).score_stretch(features), strict=True):
        np.testing.assert_allclose(tensor.detach().numpy(), array, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("learn", [partial(train_structure, epochs=6), adapt_to_chat])
def test_threads_teach_a_new_habit(model, learn):
    def one_to_one():
        return thread_scores(partial(parser_links, structure=model), [odd_threads(200, seed=1)])["one_to_one"]

    before = one_to_one()
    learn(model, odd_threads(1200))
    assert one_to_one() > before + 15


def test_a_message_outside_all_threads_is_unknown():
    lines = [("ana", "hi"), ("bo", "q", {"thread": "a"}), ("cy", "r", {"thread": "b"}), ("di", "s", {"thread": "a"})]
    outside, first, other, reply = threads_as_labels(chat(*lines))
    assert outside == chat(*lines)[0] and reply["thread"] is None
    assert [agrees_with_label(reply, parent) for parent in (outside, first, other, None)] == [False, True, False, False]
    assert [agrees_with_label(other, parent) for parent in (outside, first, None)] == [True, False, True]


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
            adapt_structure(model, odd_habit(300), {}, seed=seed)
    assert states() == before
    assert all(np.array_equal(models[0].weights[name], array) for name, array in models[1].weights.items())
    assert not np.array_equal(models[0].weights["pair"], models[2].weights["pair"])


def is_as_shipped(model):
    shipped = StructureModel.from_pretrained()
    return all(np.array_equal(model.weights[name], array) for name, array in shipped.weights.items())


def test_its_own_beliefs_do_not_make_it_surer(model, monkeypatch):
    keep_every_adaptation(monkeypatch.setattr)
    rows = list(map(without_link, help_channel()))

    def confidence():
        return np.mean([np.exp(ranking.log_probs.max()) for ranking in model.rank(rows)])

    before = confidence()
    certain = {
        (row["conversation"], row["id"]): Ranking(ids, np.where(log_probs == log_probs.max(), 0, -np.inf))
        for row, (ids, log_probs) in zip(rows, model.rank(rows), strict=True)
    }
    adapt_structure(model, rows, certain)
    assert not is_as_shipped(model)
    assert confidence() == pytest.approx(before, abs=0.01)


def test_a_chat_too_small_to_check_on_changes_nothing(model):
    adapt_structure(model, odd_habit(60), {})
    assert is_as_shipped(model)


@pytest.mark.parametrize("seed", range(2))
def test_posteriors_that_are_only_noise_change_nothing(model, seed):
    rng, rows = np.random.default_rng(seed), list(map(without_link, help_channel()))
    posteriors = {}
    for row, (ids, log_probs) in zip(rows, model.rank(rows), strict=True):
        drawn = (log_probs + rng.gumbel(size=len(log_probs))).argmax()
        posteriors[row["conversation"], row["id"]] = Ranking(
            ids, np.where(np.arange(len(ids) + 1) == drawn, 0, -np.inf)
        )
    adapt_structure(model, rows, posteriors, seed=seed)
    assert is_as_shipped(model)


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
        Ranking([str(at) for at in range(max(i - 2, 0), i)], log_softmax(np.zeros(min(i, 2) + 1))) for i in range(600)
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
