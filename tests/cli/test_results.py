"""Each command gives what the API gives."""

import inspect
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import hypergeom

import moss_ooc as mo
from moss_ooc.cli.methods import METHODS
from moss_ooc.cli.program import command_parser
from tests.cli.helpers import BOTH, FIT, assert_same_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")


def test_the_tables_hold_the_svd_of_the_standardised_blocks(cli, blocks):
    cli(f"{FIT} --components 2 --block-weights none --out run")

    joined = pd.concat(blocks.values(), axis=1)
    u, d, vt = np.linalg.svd((joined - joined.mean()) / joined.std(), full_matrices=False)
    loadings = table("run/loadings.csv").pivot(index="feature", columns="component", values="loading")
    loadings = loadings.loc[joined.columns].to_numpy()
    signs = np.sign((loadings * vt[:2].T).sum(axis=0))
    assert_allclose(loadings, vt[:2].T * signs, atol=1e-6)
    assert_allclose(table("run/scores.csv", index_col=0).loc[joined.index], u[:, :2] * d[:2] * signs, atol=1e-5)
    assert not Path("run/report.html").exists()


@pytest.mark.parametrize(
    ("method", "options", "keywords"),
    [
        (
            "pca",
            "--select-features auto --fdr 0.2 --seed 3",
            {"select_features": mo.Sparsity("auto", fdr=0.2), "rng": 3},
        ),
        (
            "pca",
            "--components 2 --select-features rna=5/7,protein=3 --select-samples 20 --l1-ratio features=0.5",
            {
                "n_components": 2,
                "select_features": mo.Sparsity({"rna": {1: 5, 2: 7}, "protein": 3}, l1_ratio=0.5),
                "select_samples": 20,
            },
        ),
        (
            "pca",
            "--components 1 --select-features 5:30:5 --rule liberal --per-block --tol 1e-6",
            {
                "n_components": 1,
                "select_features": mo.Sparsity([5, 10, 15, 20, 25, 30], rule="liberal"),
                "per_block": True,
                "tol": 1e-6,
            },
        ),
        ("pls", "--response protein --select-responses 4", {"response": "protein", "select_responses": 4}),
        ("lrr", "--response protein --predictor-rank 6", {"response": "protein", "predictor_rank": 6}),
        ("lda", "--labels clinical.csv:subtype --via pca", {"via": "pca"}),
        ("pc_cca", "--pcs rna=4,protein=3", {"n_pcs": {"rna": 4, "protein": 3}}),
        ("sparse_mcca", "--penalties rna=2,protein=1.5", {"penalties": {"rna": 2, "protein": 1.5}}),
        ("sparse_mcca", "--permutations 3", {"n_permutations": 3}),
        ("ajive", "--ranks 2 --joint-rank 1", {"ranks": 2, "joint_rank": 1}),
        ("mofa", "--components 2", {"n_components": 2}),
    ],
)
def test_every_method_equals_the_api(cli, study, blocks, method, options, keywords):
    cli(f"{FIT} --method {method} {options} --out run")

    labels = {"labels": study["clinical"]["subtype"]} if method == "lda" else {}
    assert_same_fit(mo.load("run/fit.zarr"), getattr(mo, method)(blocks, **labels, **keywords))


def test_every_keyword_of_the_api_has_a_flag():
    flags = {option.name for name in ("fit", "cv", "ingest") for option in command_parser(name).options}
    functions = [getattr(mo, name) for name in METHODS]
    functions += [mo.Omics, mo.Sparsity, mo.cross_validate, mo.bootstrap, mo.options, mo.open_block, mo.ingest]
    functions += [mo.explore.embed, mo.explore.cluster, mo.explore.enrichment]
    keywords = {name for function in functions for name in list(inspect.signature(function).parameters)[1:]}
    said_otherwise = {"data", "path", "sets", "column", "progress", "method_keywords", "reader_options"}
    assert keywords - flags == said_otherwise


def test_preparation_options_reach_the_data(cli, study, blocks):
    blocks["rna"].iloc[:6, 0] = np.nan
    blocks["rna"].T.to_csv("rna.csv", sep=";", decimal=",")
    blocks["protein"] = blocks["protein"].iloc[4:]
    blocks["protein"].to_csv("protein.csv")
    cli(
        f"{FIT} --components 2 --covariates clinical.csv:age,site --categorical site --scale protein=no "
        "--block-weights rna=2,protein=1 --join outer --max-missing 0.1 --out run"
    )

    data = mo.Omics(
        blocks,
        covariates=study["clinical"][["age", "site"]].astype({"site": "category"}),
        scale={"protein": False},
        block_weights={"rna": 2, "protein": 1},
        join="outer",
        max_missing=0.1,
    )
    assert_same_fit(mo.load("run/fit.zarr"), mo.pca(data, 2))
    assert table("run/dropped.csv")["feature"].tolist() == ["rna0"]


def test_bootstrap_equals_the_api(cli, study, blocks):
    cli(f"{FIT} --components 1 --select-features 8 --bootstrap 4 --level 0.8 --groups clinical.csv:family --out run")

    groups = study["clinical"]["family"]
    expected = mo.bootstrap(mo.pca, blocks, 4, level=0.8, groups=groups, n_components=1, select_features=8)
    pd.testing.assert_frame_equal(table("run/bootstrap.csv"), expected.table(), check_dtype=False, atol=1e-6)


@pytest.mark.parametrize("given", [False, True])
def test_cross_validation_equals_the_api(cli, study, blocks, given):
    clinical = study["clinical"]
    options, keywords = "--folds 3 --stratify clinical.csv:subtype --seed 2", {"folds": 3, "rng": 2}
    keywords["stratify"] = clinical["subtype"]
    if given:
        options = "--folds clinical.csv:fold --scaling mad --pooled"
        keywords = {"folds": clinical["fold"], "scaling": "mad", "pooled": True}
    cli(f"cv {BOTH} --method pc_cca --components 1 {options} --compare 'pcs 2 4' --no-report --out cv")

    expected = mo.cross_validate(mo.pc_cca, blocks, n_components=1, **keywords).correlations[["full", "cv"]]
    assert_allclose(table("cv/cv_correlations.csv")[["full", "cv"]], expected)
    assert_allclose(mo.CrossValidation.load("cv/cv.zarr").correlations[["full", "cv"]], expected)
    compared = mo.compare_settings(mo.pc_cca, blocks, {"n_pcs": [2, 4]}, n_components=1, **keywords)
    assert_allclose(table("cv/comparison.csv"), compared.astype(float))


def test_contributions_from_elsewhere_are_evaluated_and_reported(cli, study):
    given = study["rna"].iloc[:, :4].set_axis(["full_a", "full_b", "cv_a", "cv_b"], axis=1)
    given.assign(fold=study["clinical"]["fold"]).to_csv("given.csv")
    cli("evaluate given.csv --pooled --flip no --no-report --out first")
    cli("evaluate given.csv --full x=cv_a,y=cv_b --held-out x=cv_a,y=cv_b --no-report --out named")
    cli("report first --out page")

    full, held_out = given["full_a"].corr(given["full_b"]), given["cv_a"].corr(given["cv_b"])
    assert_allclose(table("page/cv_correlations.csv")[["full", "cv"]], [[full, held_out]])
    assert_allclose(table("named/cv_correlations.csv")["full"], held_out)
    assert "no column 'site'" in cli("evaluate given.csv --fold-column site --out other", status=1).err


def test_projection_equals_the_api(cli, study, blocks):
    cli(f"{FIT} --method lda --labels clinical.csv:subtype --covariates clinical.csv:age --out run")
    new = blocks["rna"].iloc[:9, ::-1] + 0.5
    new.to_csv("new.csv")
    cli("project run --block rna=new.csv --covariates clinical.csv --out new")

    fit, data = mo.load("run/fit.zarr"), mo.Omics({"rna": new}, covariates=study["clinical"][["age"]])
    assert_allclose(table("new/scores.csv", index_col=0), fit.transform(data))
    assert table("new/predictions.csv")["class"].tolist() == fit.predict(data)["class"].tolist()
    assert "--covariates" in cli("project run --block rna=new.csv --out other", status=2).err


def test_a_report_adds_clusters_and_enrichment_to_a_saved_fit(cli, study):
    cli(f"{FIT} --components 2 --select-features rna=8,protein=4 --out run")
    fit = mo.load("run/fit.zarr")
    chosen = fit.selected().query("block == 'rna' and component == 1")["feature"].tolist()
    Path("sets.gmt").write_text("\t".join(["first", "", *chosen[:6]]))
    assert "'protein'" in cli("report run --block rna=rna.csv --overwrite", status=2).err
    cli(
        f"report run {BOTH} --labels clinical.csv:subtype --clusters hdbscan --no-map --gene-sets sets.gmt "
        "--set-blocks rna --set-components 1 --title 'Our cohort' --overwrite"
    )

    assert "Our cohort" in Path("run/report.html").read_text("utf-8")
    assert table("run/clusters.csv")["cluster"].tolist() == mo.explore.cluster(fit, method="hdbscan").labels.tolist()
    assert_allclose(table("run/enrichment.csv")["p_value"], [hypergeom.pmf(6, 30, 6, 8)])
    assert_same_fit(mo.load("run/fit.zarr"), fit)


def test_the_demo_prints_a_command_that_repeats_its_fit(cli):
    said = cli("demo --samples 120 --features 600 --no-report").out
    program, *again = shlex.split(said.splitlines()[-1])
    cli("", *again, "--no-report")

    assert program == "moss-ooc"
    assert table("moss-ooc-demo/recovery.csv")["correlation"].min() > 0.6
    assert_same_fit(mo.load("run/fit.zarr"), mo.load("moss-ooc-demo/fit.zarr"), atol=1e-3)


def test_ingest_info_and_verify(cli, study):
    said = cli("ingest rna.csv rna.zarr --dtype float32 --chunks 10,48 --orientation samples_in_rows").out
    assert_allclose(mo.open_block("rna.zarr").to_xarray(), study["rna"], rtol=1e-6)
    assert "48 samples x 30 features" in said
    assert cli("info rna.zarr").out == said
    assert "intact" in cli("verify rna.zarr").out

    chunk = Path("rna.zarr/matrix/c/1/0")
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert "c/1/0" in cli("verify rna.zarr", status=1).err
    assert "c/1/0" in cli("fit --block rna=rna.zarr --out run", status=1).err
    assert not Path("run").exists()


def test_info_tells_matrices_tables_and_results_apart(cli, study):
    study["clinical"]["subtype"].to_csv("labels.csv")
    cli(f"{FIT} --out run")

    assert "give --orientation features_in_rows" in cli("info rna.csv").out
    assert "subtype: 3 classes" in cli("info labels.csv").out
    assert "site: 3 classes" in cli("info clinical.csv --table --categorical site").out
    assert f"Made by: moss-ooc {FIT} --out run" in cli("info run").out


@pytest.mark.parametrize(("command", "keywords"), [("fit", {}), ("cv", {"folds": 5})])
def test_a_dry_run_shows_the_plan_and_writes_nothing(cli, blocks, command, keywords):
    said = cli(f"{command} {BOTH} --select-features 5 --dry-run --checkpoint kept --out run").out

    planned = str(mo.plan(mo.pca, blocks, select_features=5, **keywords)).splitlines()
    assert "\n".join(planned[:3]) in said
    assert sorted(path.name for path in Path().iterdir()) == ["clinical.csv", "protein.csv", "rna.csv"]
