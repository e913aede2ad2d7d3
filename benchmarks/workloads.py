"""The data of the benchmarks, simulated once into a folder, and the other forms that peers read."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

import moss_ooc as mo
from moss_ooc.blocks.spans import even_edges, slices

ACTIVE = 479
Spec = dict[str, Any]


def thirds(p: int) -> dict[str, int]:
    return {"a": p - 2 * (p // 3), "b": p // 3, "c": p // 3}


@contextmanager
def study(parent: Path, n: int, sizes: dict[str, int], **arguments: Any) -> Iterator[Spec]:
    """Simulated stores, described as jobs take them, and removed afterwards."""
    arguments = {"n_samples": n, "n_features": sizes, "n_active": min(ACTIVE, sum(sizes.values()) // 2)} | arguments
    folder = parent / hashlib.sha256(repr(arguments).encode()).hexdigest()[:12]
    try:
        with mo.options(progress=False):
            made = mo.simulate(folder, **arguments, overwrite=True)
            # Writing back, and the first reads of new files, would slow the first job alone.
            os.sync()
            fits_cache = sum(block.source.nbytes for block in made.blocks.values()) < psutil.virtual_memory().total / 2
            for name in [*sizes] * 2 * fits_cache:
                mo.verify(folder / f"{name}.zarr")
        spec = {"folder": folder, "n": n, "sizes": sizes, "simulation": arguments}
        spec["blocks"] = {name: folder / f"{name}.zarr" for name in sizes}
        if made.covariates is not None:
            spec["covariates"] = folder / "covariates.csv"
            made.covariates.to_csv(spec["covariates"])
        yield spec
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _strips(path: Path) -> Iterator[tuple[Any, slice, slice]]:
    source = mo.open_block(path).source
    step = max(48, 2**23 // source.shape[1])
    return ((source, part, slice(0, source.shape[1])) for part in slices(even_edges(source.shape[0], step)))


def with_raw(spec: Spec) -> Spec:
    """Each block also as bare float32 values, feature after feature, which R reads as a matrix."""
    raw = {name: spec["folder"] / f"{name}.f32" for name in spec["blocks"]}
    for name, path in raw.items():
        with open(path, "wb") as file:
            for source, features, samples in _strips(spec["blocks"][name]):
                np.ascontiguousarray(source.read_values(features, samples), np.float32).tofile(file)
    os.sync()
    return spec | {"raw": raw}


def as_plink(spec: Spec) -> Path:
    """The study's genotype blocks together as .bed, .bim and .fam. Returns their common prefix."""
    blocks, prefix = [mo.open_block(store) for store in spec["blocks"].values()], spec["folder"] / "cohort"
    with open(f"{prefix}.bed", "wb") as file:
        file.write(b"\x6c\x1b\x01")
        for source, features, samples in chain.from_iterable(map(_strips, spec["blocks"].values())):
            np.ascontiguousarray(source.read(features, samples)).tofile(file)
    variants = enumerate(chain.from_iterable(block.feature_labels for block in blocks), 1)
    Path(f"{prefix}.fam").write_text("".join(f"{name} {name} 0 0 0 -9\n" for name in blocks[0].sample_labels))
    Path(f"{prefix}.bim").write_text("".join(f"1\t{name}\t0\t{place}\tA\tG\n" for place, name in variants))
    os.sync()
    return prefix


def block_words(spec: Spec) -> list[str]:
    """The study as the command line takes it."""
    return [word for name, path in spec["blocks"].items() for word in ("--block", f"{name}={path}")]


def write_table(path: Path, rows: int, columns: int) -> None:
    """A CSV of values with four decimals. Its lines repeat a few hundred drawn ones, which no parser can tell."""
    values = np.random.default_rng(0).normal(0, 3, (min(rows, max(8, 2**21 // columns)), columns)).round(4)
    lines = [",".join(map(str, row)) for row in values.tolist()]
    with open(path, "w") as file:
        file.write("sample," + ",".join(f"f{j}" for j in range(columns)) + "\n")
        file.writelines(f"s{i},{lines[i % len(lines)]}\n" for i in range(rows))


def with_labels(spec: Spec) -> Spec:
    """Three classes that follow the first two factors."""
    factors = mo.simulate(None, **spec["simulation"]).factors
    classes = np.select([factors[1] > 0.4, factors[2] > 0], ["first", "second"], "neither")
    pd.Series(classes, factors.index, name="class").to_csv(spec["folder"] / "labels.csv")
    return spec | {"labels": spec["folder"] / "labels.csv"}


def three_groups(n: int) -> np.ndarray:
    """Points in a plane, on the scale of a t-SNE map."""
    rng = np.random.default_rng(0)
    return rng.normal(0, 3, (n, 2)) + np.array([[0, 0], [30, 5], [10, 32]])[rng.integers(3, size=n)]
