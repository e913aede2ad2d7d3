"""The outputs of mofapy2, from a bare mapping at default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.oracle import reference_blocks, reference_case, stacked


def agreement(found, expected):
    return np.abs([np.corrcoef(a, b)[0, 1] for a, b in zip(np.asarray(found).T, np.asarray(expected).T, strict=True)])


@pytest.mark.parametrize("folder", ["synthetic", "breast_tcga"])
@pytest.mark.parametrize("k", [1, 3])
def test_factors_weights_r2_and_bound(shared, folder, k):
    case = reference_case(shared, folder, f"mofa_k{k}")
    names, expected = case["blocks"], case["expected"]

    fit = mo.mofa(reference_blocks(shared, folder, names), n_components=k)

    assert fit.run.converged
    assert agreement(fit.factors, expected["factors"]).min() > 0.99
    assert agreement(stacked(fit), np.vstack([expected["weights"][name] for name in names])).min() > 0.99
    assert_allclose(fit.explained_variance, expected["r2_per_factor"], atol=0.01)
    assert_allclose(fit.r2_total, expected["r2_total"], atol=0.01)
    assert_allclose(fit.elbo[-1], expected["elbo"], atol=1)
    assert fit.run.passes < expected["iterations"] / 3
