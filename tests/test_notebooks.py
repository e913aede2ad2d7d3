import os
import sys
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
# What each notebook's text tells the reader, checked in its kernel after the last cell.
CLAIMS = {
    "1-first-analysis": """
assert clusters.n_clusters == 3
assert (clinical.groupby(clusters.labels)["subtype"].nunique() == 1).all()
p_values = mo.explore.associations(fit, clinical).groupby("variable")["p_value"]
assert p_values.max()["subtype"] < 1e-6 and p_values.min()["batch"] > 0.05
""",
    "2-is-it-overfitted": """
for null in (on_noise, shuffled):
    assert null.correlations["full"].item() > 0.55 and abs(null.correlations["cv"].item()) < 0.3
assert on_signal.correlations["cv"].item() > 0.8
""",
    "3-larger-than-memory": """
assert study.recovery(fit)["correlation"].min() > 0.9
assert again.run.passes == 0 < first.run.passes
""",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_is_kept_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_shows_what_it_says(path, tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    if "explore.embed" in path.read_text(encoding="utf-8"):
        pytest.importorskip("openTSNE")
    # The kernel's "python" has to be this one, and its temporary files have to go with the test's.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))

    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
