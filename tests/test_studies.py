"""The papers' studies, at sizes that only show that they run and point the right way."""

import numpy as np
import pandas as pd

from evaluation import moss, movie


def test_the_movie_study(tmp_path):
    movie.main(["--out", str(tmp_path), "--quick"])

    table = pd.read_csv(tmp_path / "summary.csv", keep_default_na=False).set_index(["study", "method"]).sort_index()
    assert len(table) == 25 and len(list(tmp_path.glob("figure*.png"))) == 4
    assert table.loc["large", "cv"].min() > 0.5 and table.loc["permuted", "cv"].abs().max() < 0.2
    assert table.loc["permuted"]["full"]["pc_cca"] > 0.5


def test_figure_1a_finds_the_features_that_were_left_intact(tmp_path):
    rng, words = np.random.default_rng(0), ["--out", str(tmp_path), "1a", "--simulations", "2"]
    factor = rng.standard_normal((120, 1))
    for name in "ab":
        np.save(tmp_path / name, factor + rng.standard_normal((120, 100)))
        words += ["--block", f"{name}={tmp_path / name}.npy"]

    table = moss.main([*words, "--baseline-simulations", "0"])

    assert table.xs("moss_ooc, dense", level="method")["auc"].min() > 0.99
    assert table.xs("moss_ooc, auto, k = 1", level="method")["f1"].min() > 0.9
    assert (tmp_path / "figure1a.png").exists()


def test_figure_1c_ranks_stronger_factors_better(tmp_path):
    table = moss.main(["--out", str(tmp_path), "1c", "--samples", "400", "--features", "3000"])

    for _, own in table.groupby("signal"):
        assert own["auc"].is_monotonic_decreasing and own["auc"].max() > 0.99
        assert own["false share"].max() < 0.1
