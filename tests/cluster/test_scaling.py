"""What a pass costs the network and the scheduler, and how the plan follows the workers."""

import pickle
import platform

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import moss_ooc as mo
from moss_ooc.engine import dispatch, tiling
from moss_ooc.engine.dispatch import share_out
from moss_ooc.engine.job import running
from moss_ooc.engine.plan import Plan
from moss_ooc.engine.reduction import Worker
from moss_ooc.prepare.building import prepare
from moss_ooc.prepare.slabs import slab_bytes
from tests.cluster.processes import sent
from tests.cluster.sources import Generated


def record_graphs(client, monkeypatch):
    graphs, get = [], client.get
    monkeypatch.setattr(
        client, "get", lambda graph, *given, **named: graphs.append(graph) or get(graph, *given, **named)
    )
    return graphs


def test_network_bytes_of_a_pass_are_far_below_the_data(on_workers, monkeypatch):
    source = Generated(40_000, 4_000, 128)
    u = np.random.default_rng(0).standard_normal((4_000, 8))
    with on_workers() as client, running("test") as job:
        graphs, z = record_graphs(client, monkeypatch), prepare(mo.Omics({"a": mo.Block(source)}))[0]
        passes = []
        for step in range(5):
            before = np.array(sent(client))
            z.normal(u + step * u**2)
            passes.append(np.array(sent(client)) - before)
        assert job.progress.done == job.bytes_read == 5 * source.nbytes
    assert max(each.sum() for each in passes) < source.nbytes / 100
    # Once statistics and row maps lie with the workers, the client sends the operand for each of them, and little else.
    assert passes[-1][0] < 2.3 * u.nbytes
    assert [len(graph) for graph in graphs] == [2] * 5


@pytest.mark.parametrize("operands", ["small", "large"])
def test_sums_and_rows_through_the_tree(on_workers, stores, small_tiles, monkeypatch, operands):
    u = np.random.default_rng(0).standard_normal((120, 3))

    def products():
        with running("test"):
            z = prepare(mo.Omics(stores))[0]
            return [*z.products(u), z.normal(u), z.matmul(z.rmatmul(u))]

    expected = products()
    monkeypatch.setattr(dispatch, "BATCH_BYTES", 1)
    monkeypatch.setattr(dispatch, "_INLINE_BYTES", 0 if operands == "large" else 1e9)
    with on_workers() as client:
        graphs = record_graphs(client, monkeypatch)
        for found, wanted in zip(products(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-11 * np.abs(wanted).max())
    assert any(key[0].startswith("rows") for key in graphs[0])
    assert any(key[0].startswith("sum") for key in graphs[0])


def test_the_graph_stays_small_at_100_000_chunks(on_workers, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_BYTES", 1)
    monkeypatch.setattr(tiling, "_FEATURES_PER_TILE", (4, 4))
    monkeypatch.setattr(dispatch, "BATCH_BYTES", 1)
    source = Generated(400_000, 16, 4)
    assert len(tiling.Tiling.of(source).features) > 100_000

    class Submitted(Exception):
        pass

    def stop(graph, *_, **__):
        raise Submitted(len(graph), len(pickle.dumps(graph)))

    with on_workers() as client, running("test"), pytest.raises(Submitted) as submitted:
        monkeypatch.setattr(client, "get", stop)
        prepare(mo.Omics({"a": mo.Block(source)}))[0].block_matmul(np.random.default_rng(0).random((400_000, 8)))
    n_tasks, graph_bytes = submitted.value.args
    assert n_tasks < 50
    assert graph_bytes < 100_000  # The operand alone has 25.6 MB.


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")
def test_workers_reuse_the_memory_of_tiles(on_workers):
    import resource

    source, u = Generated(20_000, 4_000, 128), np.ones((4_000, 1))
    with on_workers() as client, running("test"):
        z, faults = prepare(mo.Omics({"a": mo.Block(source)}))[0], []
        for _ in range(2):
            z.normal(u)
            faults.append(sum(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt).values()))
    assert faults[1] - faults[0] < 0.1 * source.nbytes / resource.getpagesize()


@given(st.lists(st.floats(1, 1e10), min_size=1, max_size=300), st.lists(st.integers(1, 4), min_size=1, max_size=9))
def test_each_piece_goes_to_one_worker_and_shares_follow_threads(sizes, threads):
    threads = {f"w{i}": count for i, count in enumerate(threads)}
    batches = share_out(sizes, threads, 0)
    assert [i for batch in batches for i in range(len(sizes))[batch.pieces]] == list(range(len(sizes)))
    assert [batch.worker for batch in batches] == sorted(batch.worker for batch in batches)
    assert len(batches) <= 8 * sum(threads.values())
    for worker, count in threads.items():
        own = sum(sum(sizes[batch.pieces]) for batch in batches if batch.worker == worker)
        assert own <= 1.001 * (sum(sizes) * count / sum(threads.values()) + max(sizes))


def test_the_plan_follows_the_workers(on_workers):
    with on_workers(), running("test") as job:
        z = prepare(mo.Omics({"a": mo.Block(Generated(200_000, 30_000, 20))}))[0]
        assert (job.plan.on_cluster, job.plan.slots, job.plan.per_task) == (True, 2, pytest.approx(0.21 * 4e9))
        with pytest.raises(ValueError, match=r"too small: reading block 'a' needs .* Give each worker thread"):
            z.block_grams()


def test_a_small_worker_that_joins_is_left_out():
    here, large, small = Plan(1e9, 1e9, 2, False), Worker(4, 16e9), Worker(1, 1e8)
    first = here.on({"large": large})
    later = here.on({"large": large, "small": small}, least=first.per_task)
    assert later == first
    assert list(later.workers) == ["large"]


def test_a_slab_of_many_features_is_one_stored_piece_wide():
    source = Generated(600, 250_000, 48)
    source.sample_edges = np.append(np.arange(0, 250_000, 8_000), 250_000)
    assert slab_bytes([source]) == 600 * 8_000 * 4
