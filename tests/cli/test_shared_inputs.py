"""Every file and join of the shared examples gives its listed result on the command line."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import moss_ooc as mo
from tests.cli.helpers import assert_same_fit, table

pytestmark = pytest.mark.filterwarnings("ignore::moss_ooc.messages.MossWarning")
FLAGS = {"value_columns_prefix": "value_prefix", "drop_rows_flagged": "drop_flagged"}


@pytest.fixture(scope="module")
def expected(shared):
    text = (shared / "inputs/expected.json").read_text("utf-8")
    clean = json.loads(text)["files"]["clean.csv"]

    def resolved(entry):
        return {k: clean.get(k, clean["sample_ids"]) if v == "same as clean.csv" else v for k, v in entry.items()}

    return json.loads(text, object_hook=resolved)


@pytest.fixture
def cases(shared, expected):
    def of(kind, outcome="read"):
        files = expected["files"].items()
        found = [
            (shared / "inputs" / n, case) for n, case in files if (case["kind"], case["outcome"]) == (kind, outcome)
        ]
        assert found
        return found

    return of


def names_all(message, groups):
    return all(any(phrase.lower() in message.lower() for phrase in group) for group in groups)


def assert_holds(store, case):
    frame = mo.open_block(store).to_xarray().to_pandas()
    if case.get("any_order"):
        assert frame.shape == np.shape(case["matrix"])
        frame = frame.loc[case["sample_ids"], case["feature_ids"]]
    for side, labels in (("sample", frame.index), ("feature", frame.columns)):
        pairs = zip(case[f"{side}_ids"], labels, strict=True)
        assert labels.is_unique and all(a in b if case.get(f"{side}_match") else a == b for a, b in pairs), store
    assert_allclose(frame, np.array(case["matrix"], float), rtol=1e-6, err_msg=store)


@pytest.mark.parametrize("told", [False, True])
def test_matrices_are_ingested(cli, cases, told):
    for path, case in cases("matrix"):
        given = {FLAGS.get(name, name): value for name, value in case.get("given", {}).items()}
        given = given | {"orientation": case["orientation"]} if told else {"value_prefix": given.get("value_prefix")}
        options = [
            f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
            for name, value in given.items()
            if value is not None
        ]
        said = cli("ingest", path, f"{path.name}.store", *options).out

        assert_holds(f"{path.name}.store", case)
        assert told or case["orientation_evident"] or "taken as" in said or "long table" in said, path


def test_each_modality_is_a_block(cli, cases):
    for path, case in cases("blocks"):
        for name, block in case["blocks"].items():
            cli("ingest", path, name, "--modality", name)
            assert_holds(name, block)
        cli("fit --components 1 --no-report --out run --block", path)
        assert set(mo.load("run/fit.zarr").blocks) == set(case["blocks"])


@pytest.mark.parametrize("command", ["ingest --out out", "fit --out out --block"])
def test_bad_files_are_refused_with_their_cause(cli, cases, tmp_path, command):
    for path, case in cases("matrix", "refuse"):
        message = cli(command, path, status=1).err.splitlines()[-1]

        assert names_all(message.replace(str(path), "").replace(path.stem, ""), case["must_name"]), message
        assert not (tmp_path / "out").exists()


def test_sample_tables_adjust_the_fit_as_their_values_do(cli, cases, shared):
    clean = shared / "inputs/clean.csv"
    for path, case in cases("sample_table"):
        columns = pd.DataFrame(case["columns"], case["sample_ids"])
        said = cli("info --table", path).out
        for name, column in columns.items():
            [line] = [line for line in said.splitlines() if line.startswith(f"column    {name}:")]
            assert line.endswith(f"; {column.isna().sum()} missing")

        columns = columns.drop(columns="PATIENT_ID", errors="ignore")
        options = ["--block", f"a={clean}", "--covariates", f"{path}:{','.join(columns)}", "--out", path.name]
        cli("fit --components 1 --no-report", *options)
        assert_same_fit(mo.load(f"{path.name}/fit.zarr"), mo.pca(mo.Omics({"a": clean}, covariates=columns), 1))


@pytest.mark.parametrize("through", ["command line", "api"])
def test_joins(cli, shared, expected, through):
    def by_command(first, second, is_table):
        other = ["--covariates", second] if is_table else ["--block", f"b={second}"]
        ending = cli("fit --components 1 --no-report --overwrite --out run --block", f"a={first}", *other, status=None)
        return [] if ending.status else table("run/scores.csv")["sample"].tolist(), ending.err

    def by_api(first, second, is_table):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                data = mo.Omics({"a": first}, covariates=second) if is_table else {"a": first, "b": second}
                return mo.pca(data, 1).sample_ids.tolist(), " ".join(str(warning.message) for warning in caught)
            except ValueError as error:
                return [], str(error)

    for join in expected["joins"]:
        first, second = (expected["files"][name] for name in join["files"])
        paths = [shared / "inputs" / name for name in join["files"]]
        samples, said = (by_api if through == "api" else by_command)(*paths, second["kind"] == "sample_table")

        assert samples == join["shared_samples"], said
        assert names_all(said, join.get("or_refuse_naming", [])), said
        if samples and "or_refuse_naming" not in join:
            assert all(lacking in said for lacking in set(first["sample_ids"]) ^ set(second["sample_ids"]))
