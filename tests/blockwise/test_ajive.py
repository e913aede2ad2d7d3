import numpy as np
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.oracle import assert_same_columns, planted, prepared, reference_blocks, reference_case


@pytest.mark.parametrize("folder", ["breast_tcga", "synthetic"])
@pytest.mark.parametrize("name", ["ajive_mvlearn", "ajive_r"])
@pytest.mark.parametrize("iterative", [False, True])
def test_reference(shared, request, folder, name, iterative):
    if iterative:
        request.getfixturevalue("large_data_routes")
    case = reference_case(shared, folder, name)
    names, expected = case["blocks"], case["expected"]
    ranks = dict(zip(names, case["settings"]["initial_ranks"], strict=True))
    given = expected["joint_rank"] if name == "ajive_r" else None

    fit = mo.ajive(reference_blocks(shared, folder, names), ranks, joint_rank=given, tol=1e-9)

    assert fit.n_components == expected["joint_rank"]
    assert list(fit.individual_ranks.values()) == expected["individual_ranks"]
    assert_allclose(list(fit.thresholds.values()), expected["block_thresholds"], rtol=1e-8)
    assert_allclose(fit.agreement, expected["squared_singular_values"], rtol=1e-7)
    assert_same_columns(fit.sample_loadings, expected["joint_scores"], 1e-6)
    for block in names:
        assert_allclose(fit.joint[block]["singular_values"], expected["block_joint_d"][block], rtol=1e-7)
        assert_same_columns(fit.loadings[block][:, 0], expected["first_joint_loadings"][block], 1e-6)
        assert_same_columns(fit.joint[block]["scores"][:, 0], expected["contributions"][block], 1e-6)
    if given is None:
        assert_allclose(list(fit.cutoffs.values()), [expected["random_cutoff"], expected["wedin_cutoff"]], atol=0.05)


@pytest.mark.parametrize("n", [80, 500])
@pytest.mark.parametrize("iterative", [False, True])
def test_joint_and_individual_factors_are_told_apart(request, n, iterative):
    if iterative:
        request.getfixturevalue("large_data_routes")
    rng = np.random.default_rng(0)
    joint, *own = rng.standard_normal((4, n, 1))
    blocks = {
        name: np.hstack([joint, factor]) @ rng.standard_normal((2, p)) + 0.5 * rng.standard_normal((n, p))
        for name, factor, p in zip("abc", own, (120, 90, 150), strict=True)
    }

    fit = mo.ajive(blocks, 2, tol=1e-8)

    j = fit.sample_loadings.values
    assert fit.individual_ranks == {"a": 1, "b": 1, "c": 1}
    assert abs(np.corrcoef(j.T, joint.T)[0, 1]) > 0.99
    assert np.corrcoef(fit.block_scores[..., 0]).min() > 0.9
    for name, x in blocks.items():
        z = prepared({name: x})
        _, d, vt = np.linalg.svd(z - j @ j.T @ z)
        assert_allclose(fit.individual[name]["singular_values"], d[:1], rtol=1e-8)
        assert_same_columns(fit.individual[name]["loadings"], vt[:1].T, 1e-6)
        assert_allclose(fit.block_scores.sel(block=name), z @ fit.loadings[name].values, atol=1e-8)


def test_cutoffs_equal_draws_on_the_data_themselves():
    blocks, rng = planted(50, (40, 70)), np.random.default_rng(1)

    def frame(size, outside=None):
        gaussian = rng.standard_normal((size, 3))
        return np.linalg.qr(gaussian if outside is None else gaussian - outside @ (outside.T @ gaussian))[0]

    def sine(z, u, d, vt):
        noise = max(np.linalg.norm(z @ frame(z.shape[1], vt[:3].T), 2), np.linalg.norm(z.T @ frame(50, u[:, :3]), 2))
        return min(noise / d[2], 1)

    svds = [(z, *np.linalg.svd(z)) for z in (prepared({name: x}) for name, x in blocks.items())]
    chance = [np.linalg.norm(np.hstack([frame(50), frame(50)]), 2) ** 2 for _ in range(600)]
    wedin = [2 - sum(sine(*svd) ** 2 for svd in svds) for _ in range(600)]

    cutoffs = mo.ajive(blocks, 3).cutoffs
    assert_allclose(
        [cutoffs["random"], cutoffs["wedin"]], [np.percentile(chance, 95), np.percentile(wedin, 5)], atol=0.03
    )


def test_unrelated_blocks_have_no_joint_component(tmp_path):
    blocks = {name: planted(sizes=(50,), seed=seed)["a"] for seed, name in enumerate("ab")}

    with pytest.warns(mo.MossWarning, match="no components"):
        mo.ajive(blocks, 3).save(tmp_path / "fit")

    fit = mo.load(tmp_path / "fit")
    assert fit.scores.shape == fit.transform(blocks).shape == (60, 0)
    assert fit.individual_ranks == {"a": 3, "b": 3}
    assert "0 components" in repr(fit)


@pytest.mark.parametrize(
    ("names", "ranks", "message"),
    [("a", 2, "only one block"), ("ab", {"a": 2}, "no number for block 'b'"), ("ac", 25, "block 'c'.*1 to 24")],
)
def test_bad_input(names, ranks, message):
    with pytest.raises(ValueError, match=message):
        mo.ajive({name: planted()[name] for name in names}, ranks)
