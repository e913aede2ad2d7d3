"""Small inputs, made without the product's code."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def values(block):
    """(samples, features), as float64."""
    n, p = block.shape
    return np.array(block.source.read_values(slice(0, p), slice(0, n)).T, np.float64)


def frame(n=12, p=9, seed=0):
    x = np.random.default_rng(seed).standard_normal((n, p))
    return pd.DataFrame(x, [f"s{i}" for i in range(n)], [f"g{j}" for j in range(p)])


def dosages(n, p, seed=0):
    return np.random.default_rng(seed).choice([0, 1, 2, np.nan], (n, p), p=[0.4, 0.3, 0.2, 0.1])


def write_plink(prefix, x, samples=None, variants=None):
    body = bytearray(b"\x6c\x1b\x01")
    for column in x.T:
        codes = [1 if np.isnan(value) else {2: 0, 1: 2, 0: 3}[value] for value in column]
        body += bytes(sum(c << 2 * k for k, c in enumerate(codes[i : i + 4])) for i in range(0, len(codes), 4))
    samples = samples or [f"s{i}" for i in range(len(x))]
    variants = variants or [f"{Path(prefix).name}_{j}" for j in range(x.shape[1])]
    Path(f"{prefix}.bed").write_bytes(body)
    Path(f"{prefix}.fam").write_text("".join(f"family {name} 0 0 1 -9\n" for name in samples))
    Path(f"{prefix}.bim").write_text("".join(f"1\t{name}\t0\t{j + 1}\tA\tG\n" for j, name in enumerate(variants)))
    return Path(f"{prefix}.bed")


def start(script, *arguments):
    """Another Python process, whose output is piped."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]
    )


# Writes some chunks, says so, and waits to be killed or told to go on.
STALLING_WRITER = """
import sys, numpy as np, moss_ooc as mo
from moss_ooc.blocks.chunks import ChunkGrid
write = ChunkGrid.write_chunk
def stalling(grid, location, row, column, values):
    if row == 3:
        print("stalled", flush=True)
        sys.stdin.readline()
    return write(grid, location, row, column, values)
ChunkGrid.write_chunk = stalling
mo.ingest(np.full((5, 12), 7.0), sys.argv[1], chunks=(2, 5), overwrite=True)
"""
