"""Sources that make up their values, or that stop, signal or die at a chosen read."""

import os
import signal
import time
from pathlib import Path

import numpy as np

import moss_ooc as mo
from moss_ooc.blocks.source import Source


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The awaited event did not come."
        time.sleep(0.01)


class Generated(Source):
    """A pattern of rank 7 in chunks of ``height`` features."""

    dtype = np.dtype(np.float32)

    def __init__(self, n_features, n_samples, height):
        self.shape, self.feature_edges = (
            (n_features, n_samples),
            np.append(np.arange(0, n_features, height), n_features),
        )

    def read(self, features, samples, *, verify=True):
        pattern = np.sin(np.outer(np.arange(1, 8), np.arange(samples.start, samples.stop)), dtype=np.float32)
        return pattern[np.arange(features.start, features.stop) % 7]

    def fingerprint(self):
        return repr(self.shape)


class Noise(Generated):
    """For reads of whole tiles, which are the same in every pass."""

    def read(self, features, samples, *, verify=True):
        return np.random.default_rng(features.start).random((features.stop - features.start, self.shape[1]), np.float32)


class Watched(Source):
    """Counts, across processes, the reads of its first feature, and calls `act` with the count before each."""

    def __init__(self, inner, folder, at=()):
        self.inner, self.folder, self.at = inner, Path(folder), at
        self.shape, self.dtype, self.feature_edges = inner.shape, inner.dtype, inner.feature_edges
        self.folder.mkdir(exist_ok=True)

    @classmethod
    def block(cls, path, folder, at=()):
        block = mo.open_block(path)
        return mo.Block(cls(block.source, folder, at), block.sample_ids, block.feature_ids)

    def read(self, features, samples, *, verify=True):
        (self.folder / f"reader-{os.getpid()}").touch()
        if features.start == samples.start == 0:
            with (self.folder / "reads").open("ab") as file:
                file.write(b".")
                count = file.tell()
            if count in self.at:
                self.act()
        return self.inner.read(features, samples, verify=verify)

    def read_rows(self, features, samples, *, verify=True):
        return self.inner.read_rows(features, samples, verify=verify)

    def act(self):
        raise KeyboardInterrupt

    def fingerprint(self):
        return self.inner.fingerprint()


class Staged(Watched):
    needs_staging = True


class Killing(Watched):
    def act(self):
        os.kill(os.getpid(), signal.SIGKILL)


class Blocking(Watched):
    def act(self):
        (self.folder / "blocked").touch()
        wait_for((self.folder / "go").exists)


def readers(folder):
    return {int(path.name.split("-")[1]) for path in Path(folder).glob("reader-*")}


def assert_same_fit(found, expected, tol=1e-8):
    np.testing.assert_allclose(found.singular_values, expected.singular_values, rtol=tol, atol=0)
    for name, loadings in expected.loadings.items():
        np.testing.assert_allclose(found.loadings[name], loadings, rtol=0, atol=tol * max(1, np.abs(loadings).max()))
    np.testing.assert_allclose(found.scores, expected.scores, rtol=0, atol=tol * float(np.abs(expected.scores).max()))
