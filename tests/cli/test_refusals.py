"""Mistakes end in one line, and no file is lost."""

import json
from pathlib import Path

import pytest

import moss_ooc as mo
from moss_ooc.cli.inputs import Inputs
from moss_ooc.cli.program import COMMANDS
from tests.cli.helpers import BOTH, FIT, assert_same_fit, contents
from tests.s3 import KEY, SECRET, s3, s3_server  # noqa: F401


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_an_example(cli, command):
    assert f"\n  moss-ooc {command}" in cli(f"{command} --help").out.partition("\nexample")[2]


@pytest.mark.parametrize(
    ("line", "status", "named"),
    [
        ("fitt", 2, "did you mean fit?"),
        ("fit --out run", 2, "--block"),
        (FIT, 2, "--out"),
        ("fit --block rna=rna.csv protein.csv --out run", 2, "its own --block"),
        ("fit --block rna=absent.csv --out run", 1, "absent.csv does not exist"),
        (f"{FIT} --out run --component 2", 2, "did you mean --components?"),
        (f"{FIT} --out run --components two", 2, "'two' is not a whole number"),
        (f"{FIT} --out run --components 2 --components 3", 2, "given twice"),
        (f"{FIT} --out run --components 900", 1, "--components 900"),
        (f"{FIT} --out run --method pls", 2, "needs --response"),
        (f"{FIT} --dry-run --method pls --response prot", 2, "--response names 'prot'"),
        (f"{FIT} --out run --scale mrna=no", 2, "--scale names 'mrna'"),
        (f"{FIT} --out run --pcs 4", 2, "is for pc_cca"),
        (f"{FIT} --out run --fdr 0.1", 2, "unless --select-features is auto"),
        (f"{FIT} --out run --level 0.9", 2, "without --bootstrap"),
        (f"{FIT} --out run --method lda --labels clinical.csv", 2, "clinical.csv:COLUMN"),
        (f"{FIT} --out run --labels clinical.csv:stage", 1, "no column 'stage'"),
        (f"{FIT} --out run --samples absent.txt", 2, "no file absent.txt"),
        (f"{FIT} --out run --memory 4", 2, "no unit"),
        (f"{FIT} --out run --memory 10MB", 1, "Set --memory to"),
        (f"{FIT} --out rna.csv", 1, "is a file"),
        (f"cv {BOTH} --out run --folds 400", 1, "--folds 400"),
        ("ingest rna.csv", 2, "Name the store"),
        ("ingest rna.csv protein.csv --overwrite", 1, "never overwritten"),
        ("report absent", 1, "no saved result"),
        ("verify rna.csv", 1, "not a complete"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, study, line, status, named):
    before = contents(".")
    ending = cli(line, status=status)

    [message] = ending.err.splitlines()
    assert message.startswith("moss-ooc: error: ") and named in message
    assert not ending.out and contents(".") == before


def test_advice_names_the_flag_and_works_as_given(cli):
    Path("a.tsv").write_text("sample\tx\ty\n" + "".join(f"s{n}\t1{n},345\t2,10{n}\n" for n in range(6)))

    assert "--decimal a=," in cli("fit --block a=a.tsv --dry-run", status=1).err
    cli("fit --block a=a.tsv --dry-run --decimal a=,")


def test_existing_output_is_refused_before_any_input_is_read(cli, study, monkeypatch):
    cli(f"{FIT} --out run")
    before = contents("run")
    monkeypatch.setattr(Inputs, "omics", lambda *_: pytest.fail("the inputs were read"))

    assert "--overwrite" in cli(f"{FIT} --out run", status=1).err
    assert contents("run") == before


def test_overwriting_replaces_the_old_run_and_nothing_else(cli, blocks):
    cli(f"cv {BOTH} --components 1 --no-report --out run")
    Path("run/notes.txt").write_text("mine")
    before = contents("run")
    cli(f"{FIT} --components 900 --overwrite --out run", status=1)
    assert contents("run") == before

    cli(f"{FIT} --components 2 --select-features 5 --overwrite --out run")
    assert_same_fit(mo.load("run/fit.zarr"), mo.pca(blocks, 2, select_features=5))
    left = {path.name for path in Path("run").iterdir()}
    assert left == {"fit.zarr", "moss-ooc.json", "notes.txt", "scores.csv", "selected.csv", "variance.csv"}


@pytest.mark.parametrize(("name", "cause"), [("scores.csv", "was changed"), ("clusters.csv", "was not written")])
def test_a_users_file_is_never_overwritten(cli, study, name, cause):
    cli(f"{FIT} --out run")
    Path("run", name).write_text("my own edits")
    before = contents("run")

    assert cause in cli(f"{FIT} --overwrite --out run", status=1).err
    assert contents("run") == before


def test_an_input_is_never_overwritten(cli, study):
    cli(f"{FIT} --out run")
    cli("ingest rna.csv rna.zarr")
    before = contents(".")

    assert "is an input" in cli("fit --block a=run/scores.csv --overwrite --out run", status=1).err
    assert "never changed" in cli("fit --block a=rna.zarr --out rna.zarr/run", status=1).err
    assert "never changed" in cli("ingest rna.zarr rna.zarr --overwrite", status=1).err
    assert contents(".") == before


def test_no_credential_is_printed_or_saved(cli, study, s3):  # noqa: F811
    access = ["--storage-options", json.dumps(s3.options)]
    endings = [
        cli(f"ingest rna.csv {s3.url}/rna.zarr", *access),
        cli(f"fit --block rna={s3.url}/rna.zarr --components 1 --out {s3.url}/run", *access),
        cli(f"info {s3.url}/run", *access),
        cli(f"verify {s3.url}/absent.zarr", *access, status=1),
        cli("info rna.csv", f"--storage-option={access[1]}", status=2),
        cli("info rna.csv", "--storage-option", access[1], status=2),
        cli("info rna.csv", "--storage-options", access[1][:-1], status=2),
    ]

    saved = s3.fs.cat(s3.fs.find(s3.url))
    assert any(name.endswith("run/report.html") for name in saved)
    for text in [*(ending.out + ending.err for ending in endings), *(data.decode("latin1") for data in saved.values())]:
        assert SECRET not in text and KEY not in text
    assert_same_fit(mo.load(f"{s3.url}/run/fit.zarr", storage_options=s3.options), mo.pca({"rna": study["rna"]}, 1))
