import numpy as np
import pytest
from numpy.testing import assert_array_equal

from moss_ooc.blocks.sample_table import read_sample_table
from moss_ooc.blocks.text import open_text
from moss_ooc.messages import MossWarning
from tests.text.helpers import values_of

openpyxl = pytest.importorskip("openpyxl")
ROWS = [["Results"], [], ["id", "x", 'y, "2"'], ["a", 0.125, -2], [7, "#N/A", 1e-20], ["c", 3]]


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        sheet["A5"].number_format = "000"
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_sheet_reads_as_a_matrix_and_as_a_sample_table(tmp_path):
    path = workbook(tmp_path, notes=[["Read me first"]], data=ROWS)
    block, table = open_text(path, orientation="samples_in_rows"), read_sample_table(path)

    assert block.sample_ids.tolist() == table.index.tolist() == ["a", "007", "c"]
    assert block.feature_ids.tolist() == list(table) == ["x", 'y, "2"']
    assert_array_equal(values_of(block), [[0.125, -2], [np.nan, 1e-20], [3, np.nan]])
    assert_array_equal(table, values_of(block))


def test_the_choice_among_sheets_is_stated(tmp_path):
    path = workbook(tmp_path, one=ROWS, two=ROWS[:4])
    with pytest.warns(MossWarning, match="read sheet 'one', not 'two'"):
        assert len(read_sample_table(path)) == 3
    assert len(read_sample_table(path, sheet="two")) == 1
    with pytest.raises(ValueError, match="no sheet 'three'"):
        read_sample_table(path, sheet="three")


def test_a_formula_without_a_result_is_not_taken_for_missing(tmp_path):
    with pytest.raises(ValueError, match="cell B7 holds a formula"):
        open_text(workbook(tmp_path, data=[*ROWS, ["d", "=1+1", 2]]))


def test_a_cut_workbook_is_refused(tmp_path):
    path = workbook(tmp_path, data=ROWS)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="incomplete"):
        open_text(path)
