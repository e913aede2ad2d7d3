import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from moss_ooc.cli import main


class Ending(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty working folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        ending = Ending(main([*shlex.split(line), *map(str, more)]), *capsys.readouterr())
        assert status is None or ending.status == status, ending.err
        assert "Traceback" not in ending.err and "Unexpected" not in ending.err
        return ending

    return run


@pytest.fixture
def study(tmp_path):
    """Two blocks with two shared factors and a clinical table, as frames and as NAME.csv in the working folder."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"s{number:02}" for number in range(48)], name="sample")
    classes = np.arange(48) % 3
    factors = rng.standard_normal((48, 2)) + 4 * np.array([[0, 0], [2, 0], [1, 1]])[classes]
    frames = {}
    for name, width in (("rna", 30), ("protein", 12)):
        values = factors @ rng.standard_normal((2, width)) + rng.standard_normal((48, width))
        frames[name] = pd.DataFrame(values.round(4), ids, [f"{name}{number}" for number in range(width)])
    frames["clinical"] = pd.DataFrame(
        {
            "subtype": np.array(["Basal", "Her2", "LumA"])[classes],
            "age": rng.integers(30, 80, 48),
            "site": rng.integers(1, 4, 48),
            "family": [f"f{number // 2}" for number in range(48)],
            "fold": np.arange(48) // 12 + 1,
        },
        ids,
    )
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv")
    return frames


@pytest.fixture
def blocks(study):
    return {name: study[name] for name in ("rna", "protein")}
