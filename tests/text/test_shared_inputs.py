"""Every text table of the shared examples gives its listed result."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from moss_ooc.blocks.sample_table import read_sample_table
from moss_ooc.blocks.text import open_text
from tests.text.helpers import values_of

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")


def cases(shared, kind, outcome):
    files = json.loads((shared / "inputs/expected.json").read_text("utf-8"))["files"]
    found = [
        (
            shared / "inputs" / name,
            {k: files["clean.csv"][k] if v == "same as clean.csv" else v for k, v in case.items()},
        )
        for name, case in files.items()
        if (case["kind"], case["outcome"]) == (kind, outcome)
        and name.endswith((".csv", ".tsv", ".txt", ".gz", ".gct", ".cov", ".pheno"))
    ]
    assert found
    return found


@pytest.mark.parametrize("told", [False, True])
def test_matrices_are_read(shared, reader, told):
    for path, case in cases(shared, "matrix", "read"):
        given = case.get("given", {})
        options = {"value_prefix": given.get("value_columns_prefix")}
        if told:
            options |= {name: value for name, value in given.items() if name.endswith(("_column", "_missing"))}
            options |= {"orientation": case["orientation"], "drop_flagged": given.get("drop_rows_flagged")}
        block = open_text(path, **options)

        assert block.sample_ids.tolist() == case["sample_ids"] or case.get("any_order"), path
        if case.get("feature_match"):
            assert all(part in label for part, label in zip(case["feature_ids"], block.feature_ids, strict=True))
        else:
            assert block.feature_ids.tolist() == case["feature_ids"], path
        frame = pd.DataFrame(values_of(block), block.sample_ids.tolist())
        assert_array_equal(frame.loc[case["sample_ids"]], np.array(case["matrix"], float), str(path))
        if not told and not case["orientation_evident"]:
            assert any("taken as" in note or "long table" in note for note in block.notes), path


def test_bad_matrices_are_refused_with_their_cause(shared, reader):
    for path, case in cases(shared, "matrix", "refuse"):
        with pytest.raises(ValueError) as caught:
            open_text(path)
        message = str(caught.value).replace(str(path), "").lower()
        assert all(any(phrase.lower() in message for phrase in group) for group in case["must_name"]), message


def test_sample_tables_are_read(shared):
    for path, case in cases(shared, "sample_table", "read"):
        table = read_sample_table(path)

        assert table.index.tolist() == case["sample_ids"]
        assert list(table) == list(case["columns"])
        for name, expected in case["columns"].items():
            assert [None if pd.isna(cell) else cell for cell in table[name]] == expected
