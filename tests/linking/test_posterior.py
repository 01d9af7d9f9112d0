import numpy as np
from numpy.testing import assert_allclose

from transformers_mpdrg.linking.posterior import log_posterior, marginal_log_likelihood, worth_scoring

PRIOR = np.log([0.5, 0.3, 0.15, 0.05])


def test_a_uniform_prior_gives_the_papers_posterior_and_marginal():
    uniform, log_likelihood = np.log([1 / 3] * 3), np.log([0.1, 0.3, 0.4]) - 900
    assert_allclose(np.exp(log_posterior(uniform, log_likelihood, 1.0)), [0.125, 0.375, 0.5])
    assert_allclose(marginal_log_likelihood(uniform, log_likelihood), np.log(0.8 / 3) - 900)


def test_the_weight_tempers_and_an_unscored_option_keeps_its_prior():
    posterior = np.exp(log_posterior(PRIOR, np.log([1, 25, np.nan, np.nan]), 0.5))
    assert_allclose(posterior, [0.2, 0.6, 0.15, 0.05])
    assert_allclose(log_posterior(PRIOR, np.full(4, np.nan), 0.5), PRIOR)


def test_a_failed_score_spoils_only_its_own_example():
    posterior = log_posterior(np.stack([PRIOR, PRIOR]), np.array([[-1, -np.inf, -1, -1], [-1, -1, -1, -1]]), 1.0)
    assert np.isnan(posterior[0]).all()
    assert_allclose(posterior[1], PRIOR)


def test_pruning_keeps_the_top_candidates_or_mass_and_skips_the_certain():
    everything = np.ones(4, dtype=bool)
    assert worth_scoring(PRIOR[::-1], everything, top_k=2).tolist() == [False, False, True, True]
    assert worth_scoring(PRIOR, everything, mass=0.9).tolist() == [True, True, True, False]
    assert worth_scoring(PRIOR, np.array([False, True, True, True]), top_k=2).tolist() == [False, True, True, False]
    assert not worth_scoring(PRIOR, everything, mass=0.45).any()
