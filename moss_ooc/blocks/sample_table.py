"""Covariate and label tables."""

import pandas as pd


def read_sample_table(table, *, known_samples=None):
    if not isinstance(table, pd.DataFrame | pd.Series):
        table = pd.read_csv(table, sep=None, engine="python", index_col=0, converters={0: str})
    table = pd.DataFrame(table).copy()
    if not isinstance(table.index, pd.RangeIndex):
        table.index = table.index.map(str)
    return table.astype(dict.fromkeys(table.select_dtypes("number"), float))
