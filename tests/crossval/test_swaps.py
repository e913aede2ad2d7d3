import numpy as np
import pytest

import moss_ooc as mo
from tests.oracle import planted

PAIRS = [(3, 150), (20, 21), (77, 199), (100, 41)]


def blocks_of(sizes, seed=0):
    return planted(200, sizes, k=4, seed=seed, strength=2.5)


def swapped(blocks, name):
    for pair in PAIRS:
        blocks[name].iloc[list(pair)] = blocks[name].iloc[list(pair[::-1])].to_numpy()
    return blocks


def partners(pairs):
    return {f"s{i}": f"s{j}" for pair in pairs for i, j in (pair, pair[::-1])}


@pytest.mark.parametrize(
    ("method", "keywords"), [(mo.pca, {"n_components": 4}), (mo.pc_cca, {"n_pcs": 4}), (mo.mofa, {"n_components": 4})]
)
@pytest.mark.parametrize(("sizes", "blamed"), [((100, 150, 80), "b"), ((100, 150), "a or b")])
def test_planted_swaps_are_found_with_their_block_and_partner(method, keywords, sizes, blamed):
    table = mo.cross_validate(method, swapped(blocks_of(sizes), "b"), **keywords).swaps

    assert dict(zip(table["sample"], table["partner"], strict=True)) == partners(PAIRS)
    assert set(table["block"]) == {blamed}


def test_clean_data_seldom_list_a_sample():
    counts = [len(mo.cross_validate(mo.pca, blocks_of((100, 150, 80), seed)).swaps) for seed in range(20)]
    assert sum(counts) <= 4


def test_a_foreign_sample_has_no_partner():
    blocks = blocks_of((100, 150, 80))
    blocks["c"].iloc[9] *= -3

    table = mo.cross_validate(mo.pca, blocks, n_components=4).swaps

    assert table[["sample", "block", "partner"]].to_numpy().tolist() == [["s9", "c", ""]]


@pytest.mark.filterwarnings("ignore::moss_ooc.MossWarning")
def test_swaps_are_found_among_samples_that_lack_a_block():
    blocks = swapped(blocks_of((100, 150, 80)), "b")
    blocks["c"] = blocks["c"].iloc[30:]

    table = mo.cross_validate(mo.pca, mo.Omics(blocks, join="outer"), n_components=4).swaps

    assert dict(zip(table["sample"], table["partner"], strict=True)) == partners(PAIRS)


def test_outliers_of_unrelated_blocks_are_not_swaps():
    rng = np.random.default_rng(0)
    assert mo.cross_validate(mo.pca, {name: rng.standard_t(2, (200, 30)) for name in "ab"}).swaps.empty
