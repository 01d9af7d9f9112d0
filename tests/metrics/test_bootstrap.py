import numpy as np
import pytest

from transformers_mpdrg.metrics.bootstrap import mean_interval, ratio_interval, response_intervals, statistic_interval
from transformers_mpdrg.metrics.responses import response_metrics

VALUES = np.random.default_rng(0).normal(5, 2, 400)


def test_the_interval_of_a_mean_matches_the_normal_one():
    interval = mean_interval(VALUES)
    margin = 1.96 * VALUES.std() / 20
    assert list(interval.values()) == pytest.approx(VALUES.mean() + np.array([0, -margin, margin]), abs=0.025)
    assert interval == mean_interval(VALUES) != mean_interval(VALUES, seed=1)


def test_any_statistic_gets_the_same_resamples():
    assert statistic_interval(lambda items: VALUES[items].mean(), len(VALUES)) == pytest.approx(mean_interval(VALUES))


def test_pairing_removes_shared_noise():
    assert list(mean_interval(VALUES + 0.01, baseline=VALUES).values()) == pytest.approx([0.01] * 3)


def test_perplexity_is_a_ratio_of_sums():
    assert ratio_interval([1, 9], [1, 3], transform=np.exp) == pytest.approx(
        {"value": np.exp(2.5), "low": np.exp(1), "high": np.exp(3)}
    )
    difference = ratio_interval([2, 6], [1, 3], baseline=([1, 3], [1, 3]), transform=np.exp)
    assert list(difference.values()) == pytest.approx([np.exp(2) - np.exp(1)] * 3)


def test_systems_are_compared_on_the_same_resamples():
    random = np.random.default_rng(0)
    references, noise = ([" ".join(random.choice(["aa", "bb", "cc"], 8)) for _ in range(60)] for _ in range(2))
    systems = {"base": noise, "same": noise, "better": references[:30] + noise[30:]}
    result = response_intervals(systems, references, baseline="base", meteor=False, num_samples=200)
    for metric, interval in result["scores"]["better"].items():
        assert interval["value"] == pytest.approx(response_metrics(systems["better"], references, meteor=False)[metric])
        assert interval["low"] < interval["value"] < interval["high"]
        assert result["differences"]["better"][metric]["low"] > 0
        assert result["differences"]["same"][metric] == pytest.approx({"value": 0, "low": 0, "high": 0})


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="one value an item"):
        mean_interval([1, 2], baseline=[1])
    with pytest.raises(ValueError, match="baseline among them"):
        response_intervals({"a": ["x"]}, ["x"], baseline="b")
