"""R MOSS's own outputs, and the held-out tumours."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import moss_ooc as mo
from tests.oracle import assert_same_columns, prepared, reference_blocks, reference_case, stacked

FOLDERS = ["breast_tcga", "synthetic"]


@pytest.fixture(params=["in memory", "small chunks", "large"])
def stored(request, tmp_path):
    if request.param == "small chunks":
        request.getfixturevalue("small_tiles")
        return lambda blocks: {name: mo.ingest(x, tmp_path / name, chunks=(16, 48)) for name, x in blocks.items()}
    if request.param == "large":
        request.getfixturevalue("large_data_routes")
    return lambda blocks: blocks


def label_path(shared, folder):
    return shared / (
        "data/breast_tcga/train_subtype.csv" if folder == "breast_tcga" else "reference/synthetic/labels.csv"
    )


@pytest.mark.parametrize(
    ("folder", "method", "rank", "kind"), list(product(FOLDERS, ["pls", "lrr"], ["full", "kx10"], ["dense", "sparse"]))
)
def test_regressions(shared, stored, folder, method, rank, kind):
    case = reference_case(shared, folder, f"{method}_{rank}_{kind}")
    settings, expected, response = case["settings"], case["expected"], case["settings"]["response"]
    blocks = reference_blocks(shared, folder, [*case["blocks"], response])

    fit = getattr(mo, method)(
        mo.Omics(stored(blocks), block_weights="none", scale={response: False}),
        response,
        3,
        predictor_rank=None if (method, rank) == ("pls", "full") else settings["K.X"],
        select_features=settings.get("nu.v"),
        select_responses=settings.get("nu.u"),
        tol=1e-9,
    )

    u, v = (np.array(expected[side]) / np.linalg.norm(expected[side], axis=0) for side in "uv")
    assert fit.run.converged
    np.testing.assert_array_equal(stacked(fit, [*case["blocks"], response]) != 0, np.vstack([u, v]) != 0)
    assert_same_columns(stacked(fit, case["blocks"]), u, 1e-6)
    assert_same_columns(fit.loadings[response], v, 1e-6)
    d, tol = (expected["d"], 1e-8) if kind == "dense" else (expected["d_unit"], 1e-6)
    np.testing.assert_allclose(fit.singular_values * len(v) / len(u), d, rtol=tol)


@pytest.mark.parametrize(("folder", "via", "rank"), list(product(FOLDERS, ["pls", "lrr"], ["full", "kx10"])))
def test_discriminants(shared, stored, folder, via, rank):
    case = reference_case(shared, folder, f"{via}_lda_{rank}")
    expected = case["expected"]
    data = mo.Omics(stored(reference_blocks(shared, folder, case["blocks"])), block_weights="none")
    predictor_rank = None if (via, rank) == ("pls", "full") else case["settings"]["K.X"]

    fit = mo.lda(data, label_path(shared, folder), via=via, predictor_rank=predictor_rank, tol=1e-9)

    assert fit.classes == case["settings"]["classes"]
    assert_same_columns(stacked(fit), expected["u"], 1e-6)
    assert_same_columns(fit.class_loadings, expected["v"], 1e-6)
    np.testing.assert_allclose(fit.singular_values * 3 / len(expected["u"]), expected["d"], rtol=1e-6)


@pytest.mark.parametrize("folder", FOLDERS)
def test_pca_lda(shared, folder):
    case = reference_case(shared, folder, "pca_lda")
    expected, blocks = case["expected"], reference_blocks(shared, folder, case["blocks"])
    labels = pd.read_csv(label_path(shared, folder), index_col=0).iloc[:, 0]

    fit = mo.lda(mo.Omics(blocks, block_weights="none"), labels, via="pca")

    np.testing.assert_allclose(fit.singular_values, expected["d"], rtol=1e-6)
    assert_same_columns(fit.sample_loadings, expected["u"], 1e-6)
    assert_same_columns(stacked(fit), expected["v"], 1e-6)
    # R's weights are the class means in other units.
    sizes, d = fit.class_sizes.values, fit.singular_values.values
    w = (fit.class_means.values * (sizes * np.where(sizes / len(labels) < 0.5, -1, 1))[:, None]).T / d[:, None] ** 2
    assert_same_columns(w.T, np.transpose(expected["w"]), 1e-6)
    np.testing.assert_allclose(fit.sample_loadings.values @ w, expected["w.x"], atol=1e-8)
    np.testing.assert_allclose(d @ w**2 / (2 * len(labels)), expected["c"], rtol=1e-6)
    np.testing.assert_allclose((w**2).sum(axis=0) / (2 * len(labels)), expected["c2"], rtol=1e-6)


def test_held_out_tumours_are_classified_as_well_as_by_shrinkage_lda(shared):
    discriminants = pytest.importorskip("sklearn.discriminant_analysis")
    train, test = (
        {
            name: pd.read_csv(shared / f"data/breast_tcga/{part}_{name}.csv", index_col=0)
            for name in ("mrna", "mirna", "subtype")
        }
        for part in ("train", "test")
    )
    labels, truth = train.pop("subtype").iloc[:, 0], test.pop("subtype").iloc[:, 0]
    x = np.hstack(list(train.values()))
    peer = discriminants.LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(prepared(train), labels)
    theirs = peer.predict((np.hstack(list(test.values())) - x.mean(axis=0)) / x.std(axis=0, ddof=1))

    ours = mo.lda(train, labels).predict(test)["class"]

    assert (ours == truth).sum() >= (theirs == truth).sum() - 2
