import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moss_ooc.report.tables import write_csv


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_formulas_become_text_and_numbers_stay(tmp_path):
    names = ["=cmd()", " @SUM(1)", "-2+3", "+x", "a;=b", "-1.5", "HLA-A"]
    table = pd.DataFrame({"=head": names, "kind": pd.Categorical(names), "mixed": [-1, *names[1:]], "value": -0.25})
    table.index = pd.Index(names, name="@id")
    before = table.copy()

    write_csv(table, tmp_path / "t.csv", index=True)

    header, *rows = cells(tmp_path / "t.csv")
    safe = ["'=cmd()", "' @SUM(1)", "'-2+3", "'+x", "a;'=b", "-1.5", "HLA-A"]
    assert header == ["'@id", "'=head", "kind", "mixed", "value"]
    assert rows == [[name, name, name, name if row else "-1", "-0.25"] for row, name in enumerate(safe)]
    assert table.equals(before)


@given(st.text('=+-@\t\r\n ",;aé乳', min_size=1), st.floats(allow_nan=False))
def test_text_only_gains_apostrophes_and_numbers_keep_every_digit(tmp_path, text, number):
    write_csv(pd.DataFrame({"name": [text], "value": [number]}), tmp_path / "t.csv", overwrite=True)

    [_, (name, value)] = cells(tmp_path / "t.csv")
    assert name.replace("'", "") == text
    assert not name.lstrip().startswith(tuple("=+-@"))
    assert float(value) == number


def test_excel_is_told_the_encoding_and_nothing_is_overwritten(tmp_path):
    write_csv(pd.DataFrame({"é": [1]}), tmp_path / "t.csv")
    with pytest.raises(FileExistsError, match="overwrite"):
        write_csv(pd.DataFrame({"b": [2]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes() == b"\xef\xbb\xbf\xc3\xa9\r\n1\r\n"
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]
