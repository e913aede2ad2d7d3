import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import moss_ooc as mo
from moss_ooc.report import write_report
from moss_ooc.report.summary import cv_html, fit_html
from tests.explore.examples import grouped
from tests.report.pages import FORMULA, SCRIPT, awkward_report, code, words

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning", "error::RuntimeWarning")
DATA, LABELS = grouped()
METHODS = {
    "dense": ("pca", {"n_components": 1}, "Principal components"),
    "auto": ("pca", {"n_components": 4, "select_features": "auto"}, "Component 4 selects nothing"),
    "grid": ("pca", {"n_components": 2, "select_features": mo.Sparsity(range(5, 40, 5), 0.5)}, "sparsity that was"),
    "samples": ("pca", {"n_components": 2, "select_samples": 30}, "Samples selected 30 30"),
    "pls": ("pls", {"response": "protein", "n_components": 2, "select_responses": 5}, "protein (response)"),
    "lrr": ("lrr", {"response": "protein", "n_components": 2}, "Prediction of held-out samples"),
    "lda": ("lda", {"labels": LABELS, "select_features": 10}, "trained on its classes"),
    "pc_cca": ("pc_cca", {"n_pcs": 3}, "Canonical correlation"),
    "ajive": ("ajive", {"ranks": {"rna": 2, "protein": 2}}, "Individual rank"),
    "sparse_mcca": ("sparse_mcca", {}, "Penalties tried"),
    "mofa": ("mofa", {"n_components": 4}, "switched off by the priors"),
}


@pytest.mark.parametrize("case", METHODS)
def test_every_method_is_reported_and_its_code_repeats_it(case, tmp_path):
    method, keywords, expected = METHODS[case]
    files = {name: tmp_path / f"{name}.csv" for name in DATA}
    for name, file in files.items():
        DATA[name].rename_axis("sample").to_csv(file)
    cv = mo.cross_validate(getattr(mo, method), files, 3, **keywords)

    page = write_report(tmp_path / "out", cv=cv, data=files, labels=LABELS)

    assert expected in words(page)
    assert re.search(r"Component 1 separates \w+ from \w+", words(page))
    assert not re.search(r"\b(nan|None)\b", words(page))
    np.testing.assert_allclose(pd.read_csv(page.with_name("scores.csv"), index_col=0), cv.fit.scores)
    exec(code(page), again := {"your_labels": LABELS})
    np.testing.assert_allclose(again["fit"].scores, cv.fit.scores, atol=0.02 * np.abs(cv.fit.scores.values).max())
    np.testing.assert_allclose(again["cv"].correlations["cv"], cv.correlations["cv"], atol=1e-9)
    assert "Variance explained" in fit_html(cv.fit)
    assert "r, held out" in cv_html(cv)


@pytest.mark.parametrize("case", ["auto", "grid", "lda", "ajive", "sparse_mcca", "mofa"])
def test_saved_results_give_the_same_files(case, tmp_path):
    method, keywords, _ = METHODS[case]
    cv = mo.cross_validate(getattr(mo, method), DATA, 3, **keywords)
    cv.save(tmp_path / "cv.zarr")
    cv.fit.save(tmp_path / "fit.zarr")

    write_report(tmp_path / "fresh", cv.fit, cv, labels=LABELS)
    write_report(tmp_path / "saved", tmp_path / "fit.zarr", tmp_path / "cv.zarr", labels=LABELS)

    for path in (tmp_path / "fresh").iterdir():
        assert path.read_bytes() == (tmp_path / "saved" / path.name).read_bytes(), path.name


@pytest.mark.parametrize("case", ["auto", "ajive"])
def test_pure_noise_is_reported_as_nothing(case, tmp_path):
    rng = np.random.default_rng(0)
    noise = {name: pd.DataFrame(rng.standard_normal((90, 200)), LABELS.index) for name in DATA}
    method, keywords, _ = METHODS[case]
    cv = mo.cross_validate(getattr(mo, method), noise, 3, **keywords)

    text = words(write_report(tmp_path, cv=cv, data=noise, labels=LABELS))

    assert re.search("Component 1 selects nothing|found no components", text)
    assert "separates" not in text
    assert "90 samples" in fit_html(cv.fit)
    assert "90 samples" in cv_html(cv)


def test_what_was_dropped_imputed_and_unused_is_said(tmp_path):
    rna = DATA["rna"].assign(flat=1.0)
    rna.iloc[:7, 3] = np.nan
    age = pd.DataFrame({"age": np.arange(90.0)}, LABELS.index)
    fit = mo.pca(mo.Omics({"rna": rna, "protein": DATA["protein"].iloc[2:]}, covariates=age, join="outer"), 2)
    labels = pd.DataFrame({"barcode": LABELS.index, "level": DATA["rna"] @ fit.vectors["rna"][:30, 0]})

    text = words(write_report(tmp_path, fit, labels=labels))

    for expected in ("rna flat constant", "90 31 1 7 (0.3%)", "adjusted for age", "lacks 2 samples", "'barcode'"):
        assert expected in text
    assert "Component 1 rises with level" in text
    assert "not cross-validated" in text


def test_verdicts_of_another_fit_are_not_put_on_this_ones_components(tmp_path):
    cv = mo.cross_validate(mo.pca, DATA, 3, n_components=2)
    other = mo.pca(DATA, 2, select_features=3)
    assert "Held out: scores repeat" in words(write_report(tmp_path / "same", mo.pca(DATA, 2), cv))
    text = words(write_report(tmp_path / "other", other, cv))
    assert "Held out: scores repeat" not in text
    assert "is of another fit" in text


def test_one_block_without_ids_with_clusters(tmp_path):
    pytest.importorskip("openTSNE")
    data = {"rna": DATA["rna"].to_numpy()}
    cv = mo.cross_validate(mo.pca, data, 3, n_components=2)

    page = write_report(tmp_path, cv=cv, data=data, labels=LABELS.tolist(), clusters=True)

    table = pd.read_csv(tmp_path / "clusters.csv")
    rows = [[name, row.sum(), *row] for name, row in pd.crosstab(table["cluster"], LABELS.to_numpy()).iterrows()]
    assert f"Cluster Samples Basal Her2 LumA {' '.join(map(str, np.ravel(rows)))}" in words(page)
    assert list(table) == ["sample", "cluster", "x", "y"]


def test_samples_without_a_class_may_be_left_out_of_the_fit(tmp_path):
    labels = [None] * 6 + LABELS.tolist()[6:]
    write_report(tmp_path, mo.lda(DATA, labels), data=DATA, labels=labels)
    assert set(pd.read_csv(tmp_path / "signatures.csv")["n"]) == {28}


def test_names_stay_text_in_the_page_and_every_table(tmp_path):
    page = awkward_report(tmp_path)

    assert "<script" not in page.read_text(encoding="utf-8")
    assert SCRIPT in words(page)
    cells = [
        cell
        for path in tmp_path.glob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    ]
    assert {f"'{FORMULA}", SCRIPT, "'-A1"} <= set(cells)
    assert all(float(cell) <= 0 for cell in cells if cell.startswith(tuple("=+-@")))


def test_a_password_in_the_command_is_left_out(tmp_path):
    command = ["moss-ooc", "fit", "--block", "rna=s3://me:hunter2@bucket/rna.zarr?token=abc"]
    text = words(write_report(tmp_path, mo.pca(DATA, 1), command=command))
    assert "rna=s3://bucket/rna.zarr" in text
    assert "hunter2" not in text
    assert "token=abc" not in text


@pytest.mark.parametrize("shape", [(100_000, 12), (12, 300_000)])
def test_large_fits_make_small_reports(shape, tmp_path):
    data = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    page = write_report(tmp_path, mo.pca(data, 2), data=data, labels=np.arange(shape[0]) % 3)

    assert page.stat().st_size < 2e6
    if shape[1] > shape[0]:
        assert len(pd.read_csv(tmp_path / "top_loadings.csv")) == 2000


def test_nothing_to_report_is_refused(tmp_path):
    with pytest.raises(ValueError, match="needs a fit"):
        write_report(tmp_path)


def test_jupyter_summaries_escape_names_and_need_no_matplotlib():
    script = f"""
import sys, numpy as np, moss_ooc as mo
blocks = dict(zip([{SCRIPT!r}, "b"], np.random.default_rng(0).normal(size=(2, 40, 5))))
cv = mo.cross_validate(mo.pca, blocks, 2, n_components=1)
for text in (cv._repr_html_(), cv.fit._repr_html_()):
    assert "&lt;script&gt;" in text and "<script" not in text
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("select", [None, "auto"])
def test_breast_tumours_show_basal_against_luminal_at_a_glance(shared, tmp_path, select):
    folder = shared / "data" / "breast_tcga"
    fit = mo.pca({name: folder / f"train_{name}.csv" for name in ("mrna", "mirna", "protein")}, select_features=select)

    text = words(write_report(tmp_path, fit, labels=folder / "train_subtype.csv"))

    glance = text.partition("At a glance")[2].partition("Component 2")[0]
    assert re.search("Component 1 separates (Basal from LumA|LumA from Basal)", glance)
    assert re.search("Towards LumA:[^:]*(ER-alpha|GATA3)", glance)
    assert re.search("Towards Basal:[^:]*(Cyclin|CCNA2)", glance)


def test_clusters_of_a_map_bring_it_into_the_report(tmp_path):
    pytest.importorskip("openTSNE")
    fit = mo.pca(grouped()[0], 2)
    embedding = mo.explore.embed(fit, starts=1)

    page = write_report(tmp_path, fit, clusters=mo.explore.cluster(embedding))

    assert "A t-SNE map" in words(page)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "clusters.csv")[["x", "y"]], embedding.coordinates)


def test_cross_validation_of_unnamed_samples_may_hold_more_than_its_fit(tmp_path):
    data, labels = grouped()
    data, labels = {name: block.to_numpy() for name, block in data.items()}, [None, *labels[1:]]
    cv = mo.cross_validate(mo.lda, data, 3, labels=labels)

    assert "Component 1 separates" in words(write_report(tmp_path, cv=cv, data=data, labels=labels))
