import numpy as np
import pytest

from transformers_mpdrg.metrics.agreement import fleiss_kappa


@pytest.mark.parametrize(("raters", "categories"), [(2, 2), (3, 4), (8, 4)])
def test_kappa_equals_statsmodels(raters, categories):
    reference = pytest.importorskip("statsmodels.stats.inter_rater")
    random = np.random.default_rng(raters)
    truth, noise = random.integers(categories, size=(50, 1)), random.integers(categories, size=(50, raters))
    ratings = np.where(random.random(noise.shape) < 0.6, truth, noise)
    assert fleiss_kappa(ratings.tolist()) == pytest.approx(
        reference.fleiss_kappa(reference.aggregate_raters(ratings)[0])
    )


def test_kappa_needs_two_raters_and_two_categories():
    assert fleiss_kappa([[0], [1]]) is None
    assert fleiss_kappa([[1, 1], [1, 1]]) is None
    assert fleiss_kappa([[0, 0], [1, 1, 1], [2]]) == 1
