import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from moss_ooc.engine.held import Held

CHOICES = st.sets(st.integers(0, 29), min_size=1).map(lambda chosen: np.array(sorted(chosen)))


@given(before=CHOICES, after=CHOICES)
def test_columns_are_exchanged_within_their_memory(before, after):
    everything, room = np.arange(90.0).reshape(30, 3), np.empty((30, 3))
    room[: len(before)] = everything[before]
    are_old = np.isin(after, before)

    held = Held(room[: len(before)], room=room).rearranged(
        np.isin(before, after), are_old, Held(everything[after[~are_old]]), np.array([0, len(after)])
    )

    assert_array_equal(held.rows, everything[after])
    assert np.shares_memory(held.rows, room)


@pytest.mark.parametrize("share", [0, 0.005, 0.3, 1])
def test_products_with_mostly_zero_operands_equal_numpy(share):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((333, 1001), np.float32)
    u, v = (rng.standard_normal((size, 3)) * (rng.random((size, 3)) < share) for size in (1001, 333))

    assert_allclose(Held(rows).rmatmul(u), rows @ u, atol=1e-4)
    assert_allclose(Held(rows).matmul(v), rows.T @ v, atol=1e-4)
