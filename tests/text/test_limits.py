import gc
import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from moss_ooc import settings
from moss_ooc.blocks.text import layout, long, open_text, rows, stream
from tests.text.helpers import use_reader, values_of

MEASURE = """
import sys
from moss_ooc import settings
from moss_ooc.blocks.text import open_text
with settings.options(memory=sys.argv[2], threads=2, progress=False):
    block = open_text(sys.argv[1], orientation="features_in_rows")
last = block.source.read(slice(block.shape[1] - 1, block.shape[1]), slice(0, block.shape[0]))
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0]
print(*block.shape, int(last.sum()), int(peak) * 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("n_rows", "n_columns", "budget"), [(175_000, 200, 350e6), (35, 1_000_000, 520e6)])
def test_memory_stays_within_the_budget(tmp_path, n_rows, n_columns, budget):
    """The values take 280 MB, on top of the libraries."""
    path, cells = tmp_path / "large.csv", ",1,2" * (n_columns // 2)
    with path.open("w") as file:
        file.write("id," + ",".join(f'"cg{column:08}"' for column in range(n_columns)) + "\n")
        file.writelines(f"r{row}{cells}\n" for row in range(n_rows))
    command = [sys.executable, "-c", MEASURE, path, str(budget)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    path.unlink()

    assert done.returncode == 0, done.stderr
    *found, peak = map(int, done.stdout.split())
    assert found == [n_columns, n_rows, 3 * n_columns // 2]
    assert peak < budget


def test_ordinary_rows_never_reach_python(write, monkeypatch):
    text = 'id,note,x,y,z\r\n"a b",up, -1.2345678901234567e-120 ,NA,"2"\r\nb,"u, v",,#N/A,+.5\r\n'
    monkeypatch.setattr(rows, "split", None)
    with use_reader("compiled"):
        block = open_text(write(text), orientation="samples_in_rows", drop_columns="note")

    assert_array_equal(values_of(block), [[-1.2345678901234567e-120, np.nan, 2], [np.nan, np.nan, 0.5]])


def test_scratch_files_go_with_the_block(write, tmp_path):
    scratch = tmp_path / "scratch"
    with use_reader("compiled"), settings.options(scratch=scratch):
        block = open_text(write("id,x\na,1\n"), orientation="samples_in_rows")
    assert any(scratch.iterdir())

    del block
    gc.collect()
    assert not any(scratch.iterdir())


def test_a_long_table_is_pivoted_in_bands(write, monkeypatch):
    values = np.arange(60.0).reshape(6, 10)
    pairs = np.random.default_rng(0).permutation(list(np.ndindex(6, 10)))
    path = write("sample,gene,value\n" + "".join(f"{i},g{j},{values[i, j]}\n" for i, j in pairs))
    monkeypatch.setattr(long, "_BYTES_PER_CELL", settings.free_memory() // 20)
    with use_reader("compiled"):
        block = open_text(path)

    order = np.ix_(block.sample_ids.astype(int), [int(label[1:]) for label in block.feature_ids])
    assert_array_equal(values_of(block), values[order])


def test_an_endless_line_is_refused_before_it_is_read(write, monkeypatch):
    monkeypatch.setattr(stream, "MAX_LINE_BYTES", 10**6)
    with pytest.raises(ValueError, match="longer than 1 MB"):
        open_text(write(gzip.compress(b"1," * 10**7)[:-20]))


def test_too_many_columns_are_refused(write, monkeypatch):
    monkeypatch.setattr(layout, "MAX_COLUMNS", 2)
    with pytest.raises(ValueError, match="the limit is 2"):
        open_text(write("id,x,y,z\na,1,2,3\n"))
