from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

BOTH = "--block rna=rna.csv --block protein=protein.csv"
FIT = f"fit {BOTH} --no-report"


def table(path, **keywords):
    return pd.read_csv(path, encoding="utf-8-sig", **keywords)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_fit(found, expected, atol=1e-9):
    assert (found.method, found.blocks) == (expected.method, expected.blocks)
    assert found.sample_ids.tolist() == expected.sample_ids.tolist()
    assert expected.n_components > 0
    assert_allclose(found.scores, expected.scores, atol=atol)
    for name in expected.blocks:
        assert_allclose(found.loadings[name], expected.loadings[name], atol=atol)
