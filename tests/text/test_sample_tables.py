import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from moss_ooc.blocks.sample_table import read_sample_table

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")

CLEAN = "sample,age,drug\n01,50.5,None\n02,NA,a #1\n03,61,\n"
IDS = ["01", "02", "03"]


def listed(table):
    return {name: [None if pd.isna(cell) else cell for cell in cells] for name, cells in table.items()}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Cohort,,\n\n" + CLEAN + ",,\n,-,-\nTotal,111.5,\n",
        "#Sample,Age,Drug\n#STRING,NUMBER,STRING\n#1,1,1\n" + CLEAN.replace("61,", "61,[Not Available]"),
        '"","sample","age","drug"\n"1","01",50.5,"None"\n"2","02",NA,"a #1"\n"3","03",61,NA\n',
        "age,drug,Sample ID\n50.5,None,01\nNA,a #1,02\n61,,03\n",
        "variable,01,02,03\nage,50.5,NA,61\ndrug,None,a #1,\n",
    ],
)
def test_saved_forms_read_alike(write, text):
    table = read_sample_table(write(text), known_samples=IDS if "variable" in str(text) else None)

    assert table.index.tolist() == IDS
    assert listed(table) == {"age": [50.5, None, 61], "drug": ["None", "a #1", None]}
    assert table["age"].dtype == float


def test_known_samples_find_the_key(write):
    table = read_sample_table(write("tube,code,n\nt1,A.1,1\nt2,A.2,2\n"), known_samples=["A-1", "A-2"])

    assert table.index.tolist() == ["A.1", "A.2"]
    assert list(table) == ["tube", "n"]


@pytest.mark.parametrize("labels", ["uv", "01"])
def test_a_first_line_with_a_known_sample_is_no_header(write, labels):
    table = read_sample_table(write(f"a,{labels[0]}\nb,{labels[1]}\n"), known_samples=["a", "b"])

    assert table.index.tolist() == ["a", "b"]


def test_a_file_without_ids_keeps_all_its_columns(write):
    table = read_sample_table(write("sex,age\nf,50\nm,60\nf,70\nf,40\n"))

    assert isinstance(table.index, pd.RangeIndex)
    assert list(table) == ["sex", "age"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"x"\n"a" "u"\n"b" "v"\n', {"x": ["u", "v"]}),
        ("x\nLum A\nLum B\nLum A\nLum A\n", {"x": ["Lum A", "Lum B", "Lum A", "Lum A"]}),
        ("x\n50\n60\n", {"x": [50, 60]}),
        ("group,tube\ncase,a\ncase,b\n", {"group": ["case", "case"]}),
        ("a,45,m\nb,50,f\n", {"column 2": [45, 50], "column 3": ["m", "f"]}),
    ],
)
def test_small_label_files_lose_no_row(write, text, expected):
    assert listed(read_sample_table(write(text))) == expected


def test_words_in_doubly_spaced_lines_keep_their_header(write):
    assert listed(read_sample_table(write(",u,v\r\r\na,x,y\r\r\nb,z,w\r\r\n"))) == {"u": ["x", "z"], "v": ["y", "w"]}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("x.cov", "  FID IID  AGE\n  f 1  -9.0\n  f 2  40\n", {"AGE": [None, 40]}),
        ("x.txt", "#IID\tBMI\n1\t-9\n2\t20\n", {"BMI": [None, 20]}),
        ("x.eigenvec", "f 1 0.5 1\nf 2 0.25 2\n", {"PC1": [0.5, 0.25], "PC2": [1, 2]}),
        ("x.fam", "f 1 0 0 0 2\nf 2 0 0 1 0\n", {"SEX": [None, 1], "PHENOTYPE": [2, None]}),
        ("x.cov", "FID IID SEX\nf 1 0\nf 2 1\n", {"SEX": [0, 1]}),
        ("x.csv", "id,change\n1,-9\n2,3\n", {"change": [-9, 3]}),
    ],
)
def test_plink_files_are_keyed_by_iid_and_only_they_reserve_codes(write, name, text, expected):
    table = read_sample_table(write(text, name))

    assert table.index.tolist() == ["1", "2"]
    assert listed(table) == expected


def test_a_stray_text_is_refused_until_it_is_explained(write):
    path = write("id,age,n\na,50,1\nb,>89,2\nc,61,3\n")
    with pytest.raises(ValueError, match="column 'age', sample 'b', holds '>89'"):
        read_sample_table(path)

    assert listed(read_sample_table(path, missing=">89"))["age"] == [50, None, 61]
    assert listed(read_sample_table(path, categorical="age"))["age"] == ["50", ">89", "61"]
    assert list(read_sample_table(path, columns=["n"])) == ["n"]


def test_codes_and_ranges_are_categories(write):
    table = read_sample_table(write("id,plate,age,er\na,01,<50,+\nb,02,>=50,-\nc,10,<50,-\nd,10,<50,+\n"))

    assert listed(table) == {
        "plate": ["01", "02", "10", "10"],
        "age": ["<50", ">=50", "<50", "<50"],
        "er": list("+--+"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\na,1\na,2\n", "repeated"),
        ("id,x\n" + "".join(f"s{i},{i if i > 5 else 'unknown'}\n" for i in range(10)), "'unknown'"),
        ("id,x,x\na,1,2\n", "'x' is there more than once"),
        ("id,x\na,1\nb,Inf\n", "sample 'b', is infinite"),
        ("id,x,y\na,1,2\nb,1\nc,1,2\n", "line 3"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_sample_table(write(text))


def test_a_frame_is_copied_and_typed():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int64"),
            "x": [0.5, -9.0],
            "batch": pd.Categorical([1, 2]),
            "plate": ["1", "2"],
            "ill": [True, False],
        },
        index=[7, 9],
    )
    before = frame.copy()
    table = read_sample_table(frame, missing=[-9])

    assert_frame_equal(frame, before)
    assert table.index.tolist() == ["7", "9"]
    assert listed(table) == {
        "n": [1, None],
        "x": [0.5, None],
        "batch": ["1", "2"],
        "plate": ["1", "2"],
        "ill": ["True", "False"],
    }


def test_a_default_index_means_no_ids_unless_a_column_holds_them():
    frame = pd.DataFrame({"who": ["a", "b"], "x": [1, 2]})

    assert isinstance(read_sample_table(frame).index, pd.RangeIndex)
    assert isinstance(read_sample_table(frame, known_samples=["1", "2"]).index, pd.RangeIndex)
    keyed = read_sample_table(frame.iloc[::-1], known_samples=["a", "b"])
    assert keyed.index.tolist() == ["b", "a"]
    assert_array_equal(keyed, [[2], [1]])


@pytest.mark.parametrize("cells", [[50, "?x", 61], ["50", "?x", "61"]])
def test_a_stray_text_in_a_series_is_refused(cells):
    with pytest.raises(ValueError, match=r"'age', sample 'b', holds '\?x'"):
        read_sample_table(pd.Series(cells, ["a", "b", "c"], name="age"))


def test_numbers_held_as_objects_are_numbers():
    assert_array_equal(read_sample_table(pd.Series([1, None, 2.5], dtype=object)), [[1], [np.nan], [2.5]])
