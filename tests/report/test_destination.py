from pathlib import Path

import pandas as pd
import pytest

import moss_ooc as mo
from moss_ooc.report import write_report
from tests.explore.examples import grouped


@pytest.fixture(scope="module")
def fit():
    return mo.pca(grouped()[0], 2, select_features=10)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_overwrite_replaces_the_earlier_report_and_nothing_else(fit, tmp_path):
    (tmp_path / "notes.csv").write_text("mine")
    write_report(tmp_path, fit)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_report(tmp_path, fit.dense)
    assert contents(tmp_path) == before

    write_report(tmp_path, fit.dense, overwrite=True)

    assert set(contents(tmp_path)) == {"notes.csv", "report.html", "scores.csv", "loadings.csv", "variance.csv"}


def test_a_users_file_with_a_tables_name_is_never_replaced(fit, tmp_path):
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="not part of an earlier report"):
        write_report(tmp_path, fit, overwrite=True)
    assert contents(tmp_path) == {"scores.csv": b"mine"}


def test_a_named_page_lends_its_name_to_its_tables(fit, tmp_path):
    page = write_report(tmp_path / "run #1.html", fit)
    assert 'href="./run%20%231_scores.csv"' in page.read_text(encoding="utf-8")
    assert (tmp_path / "run #1_scores.csv").exists()


def test_a_full_disk_leaves_nothing(fit, tmp_path, monkeypatch):
    def fail(*arguments, **keywords):
        raise OSError("No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    with pytest.raises(OSError, match="No space"):
        write_report(tmp_path / "new" / "run", fit)
    assert not contents(tmp_path)


@pytest.mark.parametrize("moves", [1, 5, 7])
def test_an_interrupt_leaves_the_earlier_report(fit, tmp_path, monkeypatch, moves):
    write_report(tmp_path, fit)
    before, rename, count = contents(tmp_path), Path.rename, iter(range(100))

    def interrupted(source, target):
        if next(count) == moves:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_report(tmp_path, fit.dense, overwrite=True)
    assert contents(tmp_path) == before


def test_a_file_is_not_taken_for_a_folder(fit, tmp_path):
    (tmp_path / "rna.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="is a file"):
        write_report(tmp_path / "rna.csv", fit, overwrite=True)
