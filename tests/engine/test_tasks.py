import numpy as np
import pytest

import moss_ooc as mo
from moss_ooc.engine import plan
from moss_ooc.prepare import sweep


@pytest.mark.parametrize("threads", [2, 4])
@pytest.mark.parametrize("sizes", [(6000, 6000, 6000), (15000, 100, 2900)])
def test_every_thread_gets_as_much_to_read(sizes, threads, small_tiles, monkeypatch):
    """Where sums are large a pass has few tasks, and one too many would take as long as all the others."""
    passes, run_pass = [], sweep.run_pass
    monkeypatch.setattr(plan.Plan, "task_size", lambda self, total, _: total / self.slots)
    monkeypatch.setattr(sweep, "run_pass", lambda *given, **more: passes.append(given[4]) or run_pass(*given, **more))
    rng = np.random.default_rng(0)

    with mo.options(threads=threads):
        mo.pca({str(number): rng.random((20, p)) for number, p in enumerate(sizes)}, 1)

    assert passes
    for pieces in passes:
        np.testing.assert_allclose([piece.nbytes for piece in pieces], [8 * 20 * sum(sizes) / threads] * threads, 0.02)
