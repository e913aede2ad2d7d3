import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from moss_ooc.blocks.source import ArraySource
from moss_ooc.engine import kernels


def tile_and_values(kind, rng, p, n):
    if kind != "packed":
        # The first rows have no gaps, for which the moments have a loop of their own.
        gaps = (rng.random((p, n)) < 0.1) & (np.arange(p)[:, None] >= p // 2)
        values = np.where(gaps, np.nan, rng.normal(5, 1, (p, n))).astype(kind)
        return values, values.astype(float)
    tile = rng.integers(256, size=(p, -(-n // 4)), dtype=np.uint8)
    codes = np.stack([tile >> shift & 3 for shift in (0, 2, 4, 6)], axis=2).reshape(p, -1)[:, :n]
    return tile, np.array([2, np.nan, 1, 0])[codes]


@pytest.mark.parametrize("kind", ["float32", "float64", "packed"])
@given(p=st.integers(1, 110), n=st.integers(1, 3300), k=st.integers(1, 19), seed=st.integers(0, 99))
def test_kernels_equal_numpy_at_any_shape(kind, p, n, k, seed):
    rng = np.random.default_rng(seed)
    tile, values = tile_and_values(kind, rng, p, n)
    dtype, tol = (np.float64, 1e-11) if kind == "float64" else (np.float32, 1e-3)
    centres = rng.normal(3, 1, p).astype(dtype)
    centred = np.nan_to_num(values - centres[:, None])
    u, w, counts = rng.standard_normal((k, n)), rng.standard_normal((p, k)), rng.integers(3, size=n)
    w[rng.random(p) < seed / 99] = 0

    out, moments, dense = kernels.thin_zeros(k, n, dtype), np.zeros((3, p)), np.empty((p, n))
    kernels.combine(tile, n, centres, w, out)
    kernels.add_moments(tile, counts.astype(np.float32), moments)
    kernels.standardise(tile, n, centres.astype(float), np.full(p, 2.0), dense)

    assert_allclose(kernels.dots(tile, n, centres, kernels.thin_copy(u, dtype))[:, :k], centred @ u.T, atol=tol)
    assert_allclose(out[:k, :n], w.T @ centred, atol=tol)
    scale, chained = rng.random(p), kernels.thin_zeros(k, n, dtype)
    g = kernels.chain(tile, n, centres, scale, kernels.thin_copy(u, dtype), chained)[:, :k]
    assert_allclose(g, scale[:, None] * centred @ u.T, atol=tol)
    assert_allclose(chained[:k, :n], g.T * scale @ centred, atol=100 * tol)
    assert_allclose(dense, 2 * centred, atol=1e-12)
    repeated = np.ma.masked_invalid(np.repeat(values, counts, axis=1))
    assert_array_equal(moments[0], repeated.count(axis=1))
    if counts.any():
        assert_allclose(moments[1], repeated.mean(axis=1).filled(0), atol=1e-12)
        assert_allclose(moments[2], (repeated.var(axis=1) * moments[0]).filled(0), atol=1e-9)


@given(p=st.integers(1, 70), n=st.integers(1, 70), kind=st.sampled_from(["f4", "f8", ">f4", "i1", "i8"]))
def test_a_tile_with_samples_in_rows_is_turned(p, n, kind):
    values = np.random.default_rng(0).integers(100, size=(n, p)).astype(kind)

    tile = kernels.read_tile(ArraySource(values.T), slice(0, p), slice(0, n), True)

    assert_array_equal(tile, values.T)
    assert tile.strides[1] == tile.itemsize
