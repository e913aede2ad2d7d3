"""Jobs of the Python peers. Each standardises as we do, and reads the same stores unless it says otherwise."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks.timing import serve

Spec = dict[str, Any]
Work = Callable[[], Any]


def _standardised(spec: Spec) -> np.ndarray:
    """(features, samples) in memory, standardised in place."""
    import zarr

    z, start = np.empty((sum(spec["sizes"].values()), spec["n"]), np.float32), 0
    for path in spec["blocks"].values():
        array = zarr.open_array(path, path="matrix", mode="r")
        step = 8 * array.chunks[0]
        for first in range(0, array.shape[0], step):
            part = z[start + first : start + min(first + step, array.shape[0])]
            part[...] = array[first : first + step]
            part -= part.mean(axis=1, keepdims=True)
            part /= np.sqrt(np.einsum("fs,fs->f", part, part) / (spec["n"] - 1))[:, None]
        start += array.shape[0]
    return z


def _raw_blocks(spec: Spec) -> list[np.ndarray]:
    blocks = [np.fromfile(path, np.float32).reshape(-1, spec["n"]).T.astype(float) for path in spec["raw"].values()]
    return [(x - x.mean(axis=0)) / x.std(axis=0, ddof=1) for x in blocks]


def scipy_svds(spec: Spec, _: ExitStack) -> Work:
    import zarr  # noqa: F401
    from scipy.sparse.linalg import svds

    return lambda: svds(_standardised(spec), spec["k"], tol=1e-4, rng=0)[1][::-1]


def sklearn_svd(spec: Spec, _: ExitStack) -> Work:
    import zarr  # noqa: F401
    from sklearn.utils.extmath import randomized_svd

    return lambda: randomized_svd(_standardised(spec), spec["k"], random_state=0)[1]


def dask_svd(spec: Spec, _: ExitStack) -> Work:
    import dask
    import dask.array as da
    import zarr

    def work() -> np.ndarray:
        arrays = [zarr.open_array(path, path="matrix", mode="r") for path in spec["blocks"].values()]
        x = da.concatenate([da.from_zarr(array, chunks=(8 * array.chunks[0], array.chunks[1])) for array in arrays]).T
        mean, sd = dask.compute(x.mean(axis=0), x.std(axis=0, ddof=1))
        u, d, v = da.linalg.svd_compressed(
            (x - mean) / sd, spec["k"], n_power_iter=7, iterator="QR", seed=0, compute=True
        )
        return dask.compute(u, d, v)[1]

    return work


def pandas_ingest(spec: Spec, _: ExitStack) -> Work:
    import pandas as pd
    import zarr

    def work() -> None:
        values = pd.read_csv(spec["table"], index_col=0).to_numpy()
        with tempfile.TemporaryDirectory(dir=spec["scratch"]) as folder:
            zarr.create_array(folder, data=values, compressors=None)

    return work


def mvlearn_ajive(spec: Spec, _: ExitStack) -> Work:
    from mvlearn.decomposition import AJIVE

    def work() -> None:
        AJIVE(init_signal_ranks=list(spec["ranks"].values()), random_state=0).fit(_raw_blocks(spec))

    return work


def mofapy2(spec: Spec, _: ExitStack) -> Work:
    from mofapy2.run.entry_point import entry_point

    def work() -> None:
        model = entry_point()
        model.set_data_options(scale_views=False)
        model.set_data_matrix([[x] for x in _raw_blocks(spec)], likelihoods=["gaussian"] * len(spec["raw"]))
        model.set_model_options(factors=spec["k"], spikeslab_weights=True, ard_weights=True)
        model.set_train_options(seed=1, quiet=True)
        model.build()
        model.run()

    return work


if __name__ == "__main__":
    jobs = (scipy_svds, sklearn_svd, dask_svd, pandas_ingest, mvlearn_ajive, mofapy2)
    serve({job.__name__: job for job in jobs}, lambda d, _: {} if d is None else {"values": d.tolist()})
