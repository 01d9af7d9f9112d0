import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transformers_mpdrg.data.sampling import shard_for_round, training_order
from transformers_mpdrg.data.table import UNKNOWN
from transformers_mpdrg.em.outcomes import ScoredExamples, outcomes, summarise
from transformers_mpdrg.em.selection import choose_labels, fit_likelihood_weight, largest_accurate_share, most_confident


def logs(rows):
    with np.errstate(divide="ignore"):
        return np.log(np.array(rows, dtype=float))


def test_hard_labels_take_the_best_option_and_ties_go_to_the_latest():
    rows = [[0.7, 0.3, 0, 0], [0.5, 0.5, 0, 0], [0.1, 0.1, 0.2, 0.6], [0.1, 0.1, 0.8, 0], [np.nan] * 4]
    labels, confidence = choose_labels(logs(rows))
    assert labels.tolist() == [0, 1, -1, -2, UNKNOWN]
    np.testing.assert_allclose(confidence, [0.7, 0.5, 0.6, 0.8, np.nan])


def test_sampled_labels_follow_the_posterior():
    labels, _ = choose_labels(logs([[0.7, 0.3, 0, 0]] * 4000), np.random.default_rng(0))
    assert set(labels) == {0, 1} and (labels == 0).mean() == pytest.approx(0.7, abs=0.03)


def test_the_top_share_breaks_ties_by_position_and_skips_what_is_not_finite():
    confidence = np.array([0.5, np.nan, 0.9, 0.5, 0.5, np.inf])
    assert most_confident(confidence, 0.5).tolist() == [0, 2]
    assert most_confident(confidence, 1.0).tolist() == [0, 2, 3, 4]
    assert len(most_confident(np.linspace(0, 1, 100), 0.07)) == 7


def test_alpha_is_the_largest_accurate_share_not_the_first():
    correct = np.array([1, 0, 1, 1, 1, 1, 0, 0, 0, 0], dtype=bool)
    assert largest_accurate_share(correct, 0.8) == 0.6
    assert largest_accurate_share(~correct, 0.8) == 0


@pytest.mark.parametrize("true_weight", [0.0, 0.3, 1.0])
def test_the_fitted_weight_is_the_one_that_made_the_links(true_weight):
    rng = np.random.default_rng(0)
    prior, likelihood = np.log(rng.dirichlet(np.ones(5), 3000)), 3 * rng.normal(size=(3000, 5))
    gold = np.eye(5, dtype=bool)[(prior + true_weight * likelihood + rng.gumbel(size=prior.shape)).argmax(1)]
    assert fit_likelihood_weight(prior, likelihood, gold) == pytest.approx(true_weight, abs=0.1)


def test_a_likelihood_that_is_noise_gets_no_weight():
    weights = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        prior, likelihood = np.log(rng.dirichlet(np.ones(5), 200)), 1e-4 * rng.normal(size=(200, 5))
        gold = np.eye(5, dtype=bool)[(prior + rng.gumbel(size=prior.shape)).argmax(1)]
        weights.append(fit_likelihood_weight(prior, likelihood, gold))
    assert max(weights) == 0


def test_validation_metrics_match_a_worked_example():
    nan = np.nan
    likelihood = np.array([[-2, -4, nan, nan], [-3, -7, nan, nan], [-5, nan, nan, nan], [-1, -9, nan, nan]])
    prior = logs([[0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0], [1, 0, 0, 0], [0.5, 0.5, 0, 0]])
    gold = np.eye(4, dtype=bool)[[0, 1, 0, -1]]  # right; wrong; no choice; a new thread
    tokens, sizes = np.array([2, 3, 2, 5]), np.array([2, 2, 1, 2])
    metrics = summarise(outcomes(ScoredExamples(prior, likelihood, likelihood, gold, tokens, sizes), 1.0))
    expected = {"accuracy": 50, "previous_accuracy": 50, "top30_accuracy": 0, "link_accuracy": 50, "loss": 2}
    expected |= {"addressee_gain": -1, "labelled_examples": 2, "em_loss": 2}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


def test_without_links_a_model_that_ignores_its_addressee_is_not_the_best():
    parents = np.repeat([0, 1, 2, 3], [2, 2, 2, 9])
    prior, no_links = logs([[0.25] * 4 + [0, 0]] * 15), np.zeros((15, 6), dtype=bool)
    listens, bets_on_the_latest = np.full((2, 15, 6), np.nan)
    listens[:, :4] = np.where(np.eye(4)[parents], 0, -20)
    bets_on_the_latest[:, :4] = np.log(np.array([2, 2, 2, 9]) / 15)[parents, None]
    right, deaf = (
        summarise(outcomes(ScoredExamples(prior, table, table, no_links, np.ones(15), np.full(15, 4)), 1.0))
        for table in (listens, bets_on_the_latest)
    )
    assert deaf["loss"] < right["loss"]
    assert (right["em_loss"], deaf["em_loss"]) == pytest.approx((0, deaf["loss"]), abs=1e-6)


def test_shards_are_fresh_until_the_corpus_is_used_up():
    pool = np.arange(0, 2000, 2)
    shards = [shard_for_round(pool, 250, number, seed=3) for number in range(1, 6)]
    assert np.array_equal(np.sort(np.concatenate(shards[:4])), pool)
    assert np.array_equal(shards[4], shards[0])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 60), st.integers(1, 200), st.integers(1, 9))
def test_the_training_order_has_a_constant_length_and_repeats_evenly(selected, total, batch_size):
    rng = np.random.default_rng(0)
    order = training_order(rng.integers(1, 99, selected), total, batch_size, rng)
    assert len(order) == total and np.ptp(np.bincount(order, minlength=selected)) <= 1


def test_batches_hold_examples_of_similar_length():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 1000, 1024)
    batches = lengths[training_order(lengths, 1024, 8, rng)].reshape(-1, 8)
    assert batches.max(1).sum() * 8 < 1.1 * lengths.sum()
