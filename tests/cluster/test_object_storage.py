"""From ingest to a saved fit on an S3 server on loopback."""

import logging

import pytest

import moss_ooc as mo
from tests.cluster.sources import assert_same_fit
from tests.s3 import KEY, SECRET, s3, s3_server  # noqa: F401


def test_ingest_fit_save_and_load_leave_no_credential(
    s3,  # noqa: F811
    on_workers,
    processes,
    stores,
    tmp_path,
    small_tiles,
    caplog,
):
    caplog.set_level(logging.INFO)
    access = {"storage_options": s3.options}
    expected = mo.pca({name: stores[name] for name in "ac"}, 2)
    blocks = {"a": mo.ingest(stores["a"], f"{s3.url}/a.zarr", chunks=(96, 128), **access)}
    with on_workers() as client, mo.options(checkpoint=tmp_path / "checkpoint"):
        blocks["c"] = mo.ingest(stores["c"], f"{s3.url}/c.zarr", chunks=(96, 128), **access)
        fit = mo.pca(blocks, 2)
        fit.save(f"{s3.url}/fit.zarr", **access)
    assert_same_fit(fit, expected)
    assert_same_fit(mo.pca(blocks, 2), expected)
    assert_same_fit(mo.load(f"{s3.url}/fit.zarr", **access), fit, tol=0)

    s3.fs.rm(f"{s3.url}/c.zarr/matrix/c/1/0")
    with on_workers() as client:
        with pytest.raises(OSError, match=r"matrix/c/1/0.* is missing") as failure:
            mo.pca(blocks, 2)
        logs = repr((client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()))
    written = [file.read_bytes() for file in tmp_path.glob("checkpoint/*/*")]
    written += s3.fs.cat(s3.fs.find(f"{s3.url}/fit.zarr")).values()
    written += [text.encode() for text in (logs, caplog.text, str(failure.value), processes.log.read_text())]
    assert "Compute Failed" in logs
    assert not any(secret.encode() in content for content in written for secret in (KEY, SECRET))
