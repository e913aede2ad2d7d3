"""ID lists and labels as people and spreadsheets write them."""

from pathlib import Path

import pytest

import moss_ooc as mo
from moss_ooc.blocks.sample_table import read_ids
from tests.cli.helpers import FIT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("s07\ns02\n\ns11", "utf-8"),
        ("s07\r\ns02\r\ns11\r\n", "utf-16"),
        ('"sample"\n"s07"\n"s02"\n"s11"\n', "utf-8-sig"),
        ("# kept after review\nSample ID,\ns07,\ns02,\ns11,\n", "utf-8"),
        ("sample;remark\ns07;checked\ns02;\ns11;twice\n", "utf-8"),
        ("FID\tIID\nf1\ts07\nf1\ts02\nf2\ts11\n", "utf-8"),
    ],
)
def test_a_list_of_samples_is_read_however_it_was_saved(cli, study, text, encoding):
    Path("keep.txt").write_bytes(text.encode(encoding))
    cli("ingest rna.csv rna.zarr --samples keep.txt --features rna3,rna1")

    kept = mo.open_block("rna.zarr").to_xarray().to_pandas()
    assert kept.to_dict("split") == study["rna"].loc[["s07", "s02", "s11"], ["rna3", "rna1"]].to_dict("split")


@pytest.mark.parametrize(
    "ids", [["Sample 1", "Sample 2"], ["1,3-DPG", "2,3-DPG"], ["P1;P2", "P3"], ["007", "7"], ["age", "name", "bmi"]]
)
def test_ids_stay_whole(tmp_path, ids):
    (tmp_path / "ids.txt").write_text("\n".join(ids))
    assert read_ids(str(tmp_path / "ids.txt")) == ids


def test_an_empty_list_is_refused(cli, study):
    Path("keep.txt").write_text("sample\n")
    assert "keep.txt: the file holds no IDs" in cli("ingest rna.csv rna.zarr --samples keep.txt", status=2).err


@pytest.mark.parametrize("slip", ["BASAL", "Basal.", "\uff22asal"])
def test_a_class_that_is_spelt_in_two_ways_is_pointed_out(cli, study, slip):
    line = f"{FIT} --method lda --labels clinical.csv:subtype --dry-run"
    assert not cli(line).err

    study["clinical"].loc["s03", "subtype"] = slip
    study["clinical"].to_csv("clinical.csv")
    assert f"both 'Basal' and {slip!r}" in cli(line).err
