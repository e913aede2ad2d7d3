"""The forms in which people save a matrix all give the same block."""

import bz2
import gzip
import lzma

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from moss_ooc.blocks.text import open_text, peek
from moss_ooc.messages import MossWarning
from tests.text.helpers import values_of

pytestmark = [pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning"), pytest.mark.usefixtures("reader")]

CLEAN = "id,x,y,zé\na,1.5,-2,0\nb,NA,4.25,1e-3\nc,7,8.5,9\n"
VALUES = np.array([[1.5, -2, 0], [np.nan, 4.25, 1e-3], [7, 8.5, 9]])
HEADER, *ROWS = CLEAN.splitlines()
BODY = CLEAN.partition("\n")[2]


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def with_column(name, cells, at):
    lines = [line.split(",") for line in CLEAN.splitlines()]
    return "".join(
        ",".join([*row[:at], cell, *row[at:]]) + "\n" for row, cell in zip(lines, [name, *cells], strict=True)
    )


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded columns": each_line(lambda line: "".join(cell.rjust(9) for cell in line.split(","))),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas among spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("4.25", '"4,25"').replace("8.5", '"8,5"'),
    "both decimal marks": CLEAN.replace(",", ";").replace("1.5", "1,5"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "end-of-file mark": CLEAN + "\x1a",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in members": b"".join(gzip.compress(line.encode()) for line in CLEAN.splitlines(keepends=True)),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "padded cells": CLEAN.replace(",", " , "),
    "typographic minus": CLEAN.replace("-2", "\u22122"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "My results, final\n\n" + CLEAN,
    "padded title": "Results,,,\n,,,\n" + CLEAN,
    "title above spaces": "Results of the first two runs\n" + CLEAN.replace(",", " "),
    "export details": "Name:,run 4\nDate:,2020\n" + CLEAN,
    "title and comments": "Results\n#a,b,c,d\n#1,1,1,1\n" + CLEAN,
    "units of Firehose": f"{HEADER}\nComposite Element REF,beta,beta,beta\n{BODY}",
    "group names": ",left,,right\n" + CLEAN,
    "comments": f'# made by "x"; y\n{HEADER}\n# note\n{BODY}!end\n',
    "header as comment": "#" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "footnote": CLEAN + "\nValues are on a log scale\n",
    "total": CLEAN + "Total,8.5,10.75,9\n",
    "blank rows": CLEAN.replace("\nb", "\n\n,,,\n  \n,-,-,\nb") + ",,,\n",
    "empty columns": each_line(lambda line: f",{line},,"),
    "separator after rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "short header": CLEAN.removeprefix("id,"),
    "short header and last separator": each_line(lambda line: line + ",").removeprefix("id,"),
    "empty corner": CLEAN.removeprefix("id"),
    "row numbers": with_column("", "012", 0),
    "text first": with_column("tissue", ["lung", "NA", '"a, ""b""\nc"'], 1),
    "text last": with_column("date", ["2020-01-02", "02.01.2020", '5" tall'], 4),
    "numeric second ID": with_column("patient_id", "123", 1),
    "IDs last": each_line(lambda line: ",".join([*line.split(",")[1:], line.split(",")[0]])),
    **{f"missing as {word!r}": CLEAN.replace("NA", word) for word in ("", "nan", "#N/A", "null", ".", "-", "n/a")},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_like_the_clean_table(write, form):
    block = open_text(write(FORMS[form]))

    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (["a", "b", "c"], ["x", "y", "zé"])
    assert_array_equal(values_of(block), VALUES)


EXPORTS = {
    "cBioPortal": "Hugo_Symbol\tEntrez_Gene_Id\ta\tb\n7\t11\t1\t2\n\t8\t3\t4\n",
    "GEO": '!Series_title\t"x"\n\n!begin\n"ID_REF"\t"a"\t"b"\n7\t1\t2\n8\t3\t4\n!end\n',
    "GCT 1.2": "#1.2\t\t\t\n2\t2\t\t\nName\tDescription\ta\tb\n7\t5\t1\t2\n8\tna\t3\t4\n",
    "GCT 1.3": "#1.3\n2\t2\t1\t2\nid\tcode\ta\tb\ndose\t-666\t1\t2\nsite\tna\tu\tv\n7\t5\t1\t2\n8\t6\t3\t4\n",
    "featureCounts": "# x\nGeneid\tChr\tStart\tEnd\tStrand\tLength\tr/a.bam\tr/b.sorted.bam\n"
    "7\t1\t1;5\t3;9\t+;+\t8\t1\t2\n8\tX\t1\t3\t-\t3\t3\t4\n",
    "traw": "CHR\tSNP\t(C)M\tPOS\tCOUNTED\tALT\ta\tb\n1\t7\t0\t10\tA\tC\t1\t2\n1\t8\t0\t20\tA\tC\t3\t4\n",
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_a_format_settles_orientation_and_annotation(write, recwarn, tool):
    block = open_text(write(EXPORTS[tool]))

    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (["a", "b"], ["7", "8"])
    assert_array_equal(values_of(block), [[1, 3], [2, 4]])
    assert peek(block.origin)[2] == "features_in_rows"
    assert not recwarn


def test_plink_raw_has_samples_in_rows(write):
    block = open_text(write("FID IID PAT MAT SEX PHENOTYPE v_A w_C\n1 5 0 0 1 -9 0 2\n1 6 0 0 2 -9 NA 1\n"))

    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (["5", "6"], ["v_A", "w_C"])


def test_maxquant_needs_a_family_and_drops_decoys(write):
    path = write("Protein IDs\tScore\tIntensity a\tLFQ intensity a\tReverse\tid\nP\t3\t9\t0\t\t0\nR\t3\t9\t5\t+\t1\n")
    with pytest.raises(ValueError, match="value_prefix"):
        open_text(path)

    block = open_text(path, value_prefix="LFQ intensity")
    assert block.sample_ids.tolist() == ["a"]
    assert_array_equal(values_of(block), [[np.nan]])
    whole = open_text(path, value_prefix="LFQ intensity", zero_is_missing=False, drop_flagged=[])
    assert_array_equal(values_of(whole), [[0, 5]])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,234.5\t2,000", {}, [1234.5, 2000]),
        ("1.234,5\t2.000", {}, [1234.5, 2000]),
        ("1\u202f234,5\t2 000", {}, [1234.5, 2000]),
        ("1'234.5\t2", {}, [1234.5, 2]),
        ("1,234\t0,500", {}, [1.234, 0.5]),
        ("1,234\t2,000", {"decimal": ","}, [1.234, 2]),
        ("1,234\t2,000", {"thousands": ","}, [1234, 2000]),
        ("-999.0\tND", {"missing": [-999, "nd"]}, [np.nan, np.nan]),
        ("-Inf\t\u22121", {"missing": "-inf"}, [np.nan, -1]),
        ("0.0\t1", {"zero_is_missing": True}, [np.nan, 1]),
    ],
)
def test_number_styles(write, text, options, expected):
    assert_array_equal(values_of(open_text(write(f"id\tx\ty\na\t{text}\n"), **options)), [expected])


def test_ids_stay_text_and_repeated_features_are_kept(write):
    block = open_text(write("id,1,01,1\n007,1,2,3\n7,4,5,6\n1e3,7,8,9\nNA,1,1,1\n#4,2,2,2\n"))

    assert block.sample_ids.tolist() == ["007", "7", "1e3", "NA", "#4"]
    assert len(set(block.feature_ids)) == 3


def test_tables_without_labels(write):
    bare = open_text(write("1.5e+00 2.0\n3.5 4.0\n"))
    assert bare.sample_ids is None and bare.feature_ids is None
    assert_array_equal(values_of(bare), [[1.5, 2], [3.5, 4]])

    no_header = open_text(write(BODY))
    assert no_header.sample_ids.tolist() == ["a", "b", "c"] and no_header.feature_ids is None

    counts = open_text(write("u\t5\nv\t7\n__no_feature\t3\n"), orientation="features_in_rows")
    assert counts.feature_ids.tolist() == ["u", "v"]

    numbered = open_text(write("Kennung,1001,1007\nu,5,7\n"))
    assert numbered.feature_ids.tolist() == ["1001", "1007"]

    no_ids = open_text(write("x,y\n1,2\n3,4\n"), row_ids=False)
    assert no_ids.sample_ids is None and no_ids.shape == (2, 2)


def test_measurements_that_share_a_name_with_annotation_are_data(write):
    assert open_text(write("sample,length,BP,ALT\na,1,2,3\nb,4,5,6\n")).shape == (2, 3)
    assert open_text(write("sample_id,CHR,END\na,1,2\n")).shape == (1, 2)


def test_what_is_left_out_or_doubtful_is_warned_of(write):
    with pytest.warns(MossWarning, match="1 column of text: 'tissue'"):
        open_text(write(FORMS["text first"]), orientation="samples_in_rows")
    with pytest.warns(MossWarning, match="unlike the others: 'baseMean'"):
        open_text(write("gene,baseMean,S1,S2,S3,S4\nx,1,2,3,4,5\n"))


def test_known_samples_settle_orientation_through_r_s_renaming(write, recwarn):
    block = open_text(write("sample,X1.a,X2.a\nu,1,2\nv,3,4\n"), known_samples=["1-a", "2-a", "3-a"])

    assert block.sample_ids.tolist() == ["X1.a", "X2.a"]
    assert not recwarn


def test_only_a_real_guess_of_orientation_warns(write, recwarn):
    assert "taken as samples" in open_text(write("sample_id,u,v\nS1,1,2\nS2,3,4\n")).notes[0]
    assert not recwarn
    with pytest.warns(MossWarning, match='taken as samples; give orientation="features_in_rows"'):
        open_text(write(CLEAN))


def test_peek_gives_labels_without_reading_values(write):
    columns, rows, orientation = peek(write(CLEAN.replace("8.5", "oops")))

    assert (columns.tolist(), rows.tolist(), orientation) == (["x", "y", "zé"], ["a", "b", "c"], None)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("gene,sample,tpm", {}),
        ("u,v,w", {"sample_column": "v"}),
        ("u,v,w", {"orientation": "long", "known_samples": ["a"]}),
    ],
)
def test_long_tables(write, header, options):
    block = open_text(write(f"{header}\nx,a,1\ny,b,NA\nx,b,3\nz,a,4.5\n"), **options)

    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (["a", "b"], ["x", "y", "z"])
    assert_array_equal(values_of(block), [[1, np.nan, 4.5], [3, np.nan, np.nan]])


def test_options_name_what_the_table_does_not_show(write):
    text = "code,n,name,x\nunit,g,-,mg\nk,5,é,1\nl,6,b,2\n".encode("cp1252")
    options = {"id_column": "Name", "drop_columns": ["code", "n"], "skip_lines": [2], "dtype": np.float32}
    block = open_text(write(text), encoding="cp1252", **options)

    assert (block.sample_ids.tolist(), block.feature_ids.tolist()) == (["é", "b"], ["x"])
    assert block.source.dtype == np.float32


LATE = "".join(f"s{row},{row},text\n" for row in range(1500))
REFUSALS = {
    "short row": (CLEAN.replace(",4.25", ""), {}, "line 3 .* 3 cells where 4"),
    "long row": (CLEAN.replace("4.25", "4,25"), {}, "line 3 .* 5 cells where 4"),
    "all rows long": ("id,x\na,1,5\nb,2,5\n", {}, "line 2 .* 3 cells where 2"),
    "below the limit": (with_column("w", ["<LOD", "ND", "NA"], 4), {}, "holds '<LOD'"),
    "cut in an ID": (CLEAN + "d", {}, "line 5 .* 1 cell where 4"),
    "line after a two-line cell": (FORMS["text first"] + "d,x,1\n", {}, "line 6 "),
    "censored": (CLEAN.replace("-2", ">8"), {}, "line 2 .*'y', holds '>8'"),
    "all censored": (with_column("w", ["<1", "<1", "<1"], 4), {}, "'w', holds '<1'"),
    "underscore": (CLEAN.replace("-2", "1_0"), {}, "holds '1_0'"),
    "number late among text": (f"id,x,y\n{LATE}z,1,2\n", {}, "'y' holds text .* line 1502"),
    "numbers outside text": ("id,age,sex,x,y\na,50,f,1,2\nb,60,m,3,4\n", {}, "'age'.*drop_columns"),
    "unnamed column": ("id,x,,y\na,1,2,3\n", {}, "column 3, which has no name"),
    "units": (f"{HEADER}\n,mg,mg,mg\n{BODY}", {}, r"skip_lines=\[2\]"),
    "infinite": (CLEAN.replace("-2", "-Inf"), {}, "line 2 .*'y'.*infinite"),
    "overflow": (CLEAN.replace("-2", "1e999"), {}, "infinite"),
    "float32 overflow": (CLEAN.replace("-2", "1e39"), {"dtype": "float32"}, "'y', row 'a' is outside"),
    "float32 underflow": (CLEAN.replace("-2", "1e-60"), {"dtype": "float32"}, "range of float32"),
    "repeated sample": (CLEAN + ROWS[0], {}, "repeated.*'a'"),
    "repeated pair": ("sample,gene,value\na,x,1\nb,x,2\na,x,NA\n", {}, "'a' has feature 'x' more than once"),
    "long without names": ("u,v,w\na,x,1\na,y,2\nb,x,3\nb,y,4\n", {}, "long table.*sample_column"),
    "two value columns": ("sample,gene,u,v\na,x,1,2\na,y,2,3\n", {}, "value_column"),
    "commas either way": ("id\tx\na\t1,234\n", {}, "decimal.*thousands"),
    "dots either way": ("id;x\na;1.234\nb;12\n", {}, "decimal.*thousands"),
    "code page": (CLEAN.encode("cp1252"), {}, "encoding option"),
    "cut gzip": (FORMS["gzip"][:-6], {}, "truncated"),
    "damaged gzip": (FORMS["gzip"][:-8] + bytes(8), {}, "damaged"),
    "xls": (b"\xd0\xcf\x11\xe0 and more", {}, "xls"),
    "empty": ("\n", {}, "empty"),
    "header only": (HEADER, {}, "no data rows"),
    "one column": ("id\na\nb\n", {}, "one column"),
    "GCT rows": (EXPORTS["GCT 1.2"].replace("2\t2", "3\t2"), {}, "declares 3 rows but has 2"),
    "GCT columns": (EXPORTS["GCT 1.2"].replace("2\t2", "2\t5"), {}, "declares 5 sample columns"),
    "GCT past the limit": (EXPORTS["GCT 1.2"].replace("2\t2", "9999999999999\t2"), {}, "limits"),
    "unknown column": (CLEAN, {"drop_columns": ["w"]}, "no column 'w'"),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(write, fault):
    content, options, message = REFUSALS[fault]
    with pytest.raises(ValueError, match=f"table.txt: .*{message}"):
        open_text(write(content), **options)


@pytest.mark.parametrize(
    "options",
    [{"sep": ";;"}, {"decimal": ";"}, {"dtype": "int8"}, {"encoding": "x"}, {"seps": ","}, {"orientation": "x"}],
)
def test_impossible_options_are_named(write, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        open_text(write(CLEAN), **options)
