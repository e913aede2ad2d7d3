"""An S3 server on loopback. Import both fixtures into a test module, and use `s3`."""

import logging
import os
from types import SimpleNamespace
from uuid import uuid4

import pytest

KEY, SECRET = "dummy-key-id", "dummy-secret-never-shown"


@pytest.fixture(scope="module")
def s3_server():
    moto = pytest.importorskip("moto.server")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = moto.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """A new bucket: its `url`, `options` for fsspec, and `fs`. The environment leads to the same server alone."""
    s3fs = pytest.importorskip("s3fs")
    for name in list(os.environ):
        if name.startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    environment = {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    options = {"endpoint_url": s3_server, "key": KEY, "secret": SECRET}
    fs, bucket = s3fs.S3FileSystem(**options, use_listings_cache=False), f"bucket-{uuid4().hex}"
    fs.mkdir(bucket)
    yield SimpleNamespace(url=f"s3://{bucket}", options=options, fs=fs)
    s3fs.S3FileSystem.clear_instance_cache()
