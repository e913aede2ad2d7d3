"""Passes, bytes and peak memory. Memory is that of a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import moss_ooc as mo

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the peak from /proc")

FIT = """
import json, sys
import moss_ooc as mo

with mo.options(memory="600MB", threads=2):
    fit = mo.pca({name: f"{sys.argv[1]}/{name}.zarr" for name in "ab"}, 3, select_features=100)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps({"peak": 1024 * peak, "passes": fit.run.passes, "read": fit.run.bytes_read, "ok": fit.run.converged}))
"""


def fitted(folder, n, p, kind="float32", active=100):
    mo.simulate(
        folder, n, dict.fromkeys("ab", p // 2), kinds=dict.fromkeys("ab", kind), strengths=[6, 5, 4], n_active=active
    )
    done = subprocess.run([sys.executable, "-c", FIT, folder], capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def test_a_million_features_stay_in_the_budget(tmp_path):
    run = fitted(tmp_path, 100, 1_000_000, active=3_000)

    assert run["ok"]
    assert run["peak"] < 600e6


def test_memory_is_flat_when_p_grows_tenfold_past_the_budget(tmp_path):
    small, large = (fitted(tmp_path / str(p), 2_000, p) for p in (10_000, 100_000))

    assert large["ok"]
    assert large["passes"] <= 11
    assert 5 * 8e8 < large["read"] <= large["passes"] * 8e8
    assert large["peak"] < min(600e6, small["peak"] + 80e6)


@pytest.mark.parametrize(("n", "p", "kind"), [(250_000, 600, "float32"), (20_000, 30_000, "genotypes")])
def test_tall_data_and_genotypes_stay_in_the_budget(tmp_path, n, p, kind):
    run = fitted(tmp_path, n, p, kind)

    assert run["ok"]
    assert run["passes"] <= 11
    assert run["peak"] < 600e6
