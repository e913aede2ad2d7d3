"""The statistics of "auto" against textbook formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from evaluation.calibration import noise
from moss_ooc.engine.held import Held
from moss_ooc.engine.job import running
from moss_ooc.linalg import discovery
from moss_ooc.linalg.component_tests import component_p_values, excess_correlation
from moss_ooc.linalg.spectrum import Spectrum, Watched
from moss_ooc.linalg.svd import truncated_svd


def test_a_feature_is_regressed_on_the_scores_less_its_own_part():
    rng = np.random.default_rng(0)
    n, p = 50, 12
    x = rng.standard_normal((n, 2)) @ rng.uniform(1, 2, (2, p)) + rng.standard_normal((n, p))
    weights = rng.standard_normal((2, p))
    t, expected = weights @ x.T, np.zeros((2, p))
    for j in range(p):
        others = t.T - np.outer(x[:, j], weights[:, j])
        slopes, residual = np.linalg.lstsq(others, x[:, j])[:2]
        # A slope that changes its sign when the own part goes is no evidence.
        agrees = slopes * np.linalg.lstsq(t.T, x[:, j])[0] > 0
        expected[:, j] = agrees * slopes**2 / (residual / (n - 2) * np.linalg.inv(others.T @ others).diagonal())

    found = discovery.t_squared(t @ x, np.square(x).sum(axis=0), t, weights, n - 2)

    assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("dof", [10, 50, 201, 5000])
def test_normal_scores_have_the_tails_of_t(dof):
    t = np.linspace(0.5, 8, 16)

    assert_allclose(discovery.normal_scores(t**2, dof), stats.norm.isf(stats.t.sf(t, dof)), atol=5e-3)


def test_q_values_are_those_of_benjamini_and_hochberg():
    z = np.abs(np.random.default_rng(0).standard_normal((2, 300)) + 4 * (np.arange(300) < 30))

    expected = stats.false_discovery_control(2 * stats.norm.sf(z), axis=1)

    assert_allclose(discovery.q_values(z, np.array([300, 300])), expected)


def test_noise_that_grows_with_the_score_inflates_the_variance():
    rng = np.random.default_rng(0)
    t, even, other = rng.standard_normal((3, 20_000))

    found = discovery.variance_inflation(Held(np.stack([even, other * t]), np.array([0, 2])), t[None], len(t) - 1)

    # The ratio is E[t^4] / E[t^2]^2.
    assert_allclose(found, [[1, 3]], rtol=0.1)


@pytest.mark.parametrize(("kind", "expected"), [("gaussian", 0), ("ar1", 2 * 0.49 / 0.51), ("ld_blocks", 9 * 0.49)])
def test_the_spectrum_shows_how_correlated_the_features_are(route, kind, expected):
    rng = np.random.default_rng(0)
    x = stats.zscore(noise(kind, 300, 3000, rng))
    watched = Watched(Held(x.T, np.array([0, 3000])))
    with running("test"):
        truncated_svd(watched, 1, tol=0.05, rng=rng)

    spectrum = watched.spectrum()
    found = excess_correlation(spectrum, np.square(x).sum(axis=0), 299, 1)

    assert spectrum.is_exact == (route == "small")
    assert found == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("shape", [(60, 200), (8, 100)])
def test_the_largest_singular_value_of_noise_passes_at_no_more_than_the_level(shape):
    spectra = [Spectrum.of_gram(x @ x.T) for x in np.random.default_rng(0).standard_normal((200, *shape))]

    p = np.concatenate([component_p_values(spectrum.values[:1], spectrum, shape) for spectrum in spectra])

    assert (p <= 0.05).sum() <= stats.binom.ppf(0.99, len(p), 0.05)
