"""Real `dask scheduler` and `dask worker` processes on loopback, and a count of the bytes that they send."""

import os
import subprocess
import sys
from pathlib import Path

from distributed.comm.tcp import TCP

ROOT = Path(__file__).parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def environment():
    """Without anything that could lead S3 requests elsewhere than to the endpoint that a test names."""
    own = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "FSSPEC_")) and not name.upper().endswith("_PROXY")
    }
    files = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    return own | files | {"PYTHONPATH": str(ROOT), "AWS_EC2_METADATA_DISABLED": "true"}


class Processes:
    """They run in a folder of their own, so that a relative path means something else to them."""

    def __init__(self, folder):
        self.folder, self.file, self.log = folder, folder / "scheduler.json", folder / "log.txt"
        self.started = []
        self._start("scheduler", "--port", "0")

    def add_worker(self, memory="4GB", threads=1):
        return self._start("worker", "--no-nanny", "--nthreads", str(threads), "--memory-limit", memory)

    def workers(self):
        return [process for process in self.started[1:] if process.poll() is None]

    def stop(self, processes=None):
        for process in self.started if processes is None else processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", str(self.file)]
        # Two BLAS threads, so that it shows if tasks do not limit them.
        env = environment() | {"OPENBLAS_NUM_THREADS": "2", "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        env["MALLOC_TRIM_THRESHOLD_"] = "65536"  # As a nanny would set it.
        with self.log.open("ab") as log:
            self.started.append(subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log))
        return self.started[-1]


def sent_here():
    """Bytes that this process has written to Dask's connections since the first call."""
    if not hasattr(TCP, "sent"):
        TCP.sent, write = 0, TCP.write

        async def counting(*given, **named):
            nbytes = await write(*given, **named)
            TCP.sent += nbytes
            return nbytes

        TCP.write = counting
    return TCP.sent


def sent(client):
    """By the client, the scheduler and all workers."""
    return sent_here(), client.run_on_scheduler(sent_here), sum(client.run(sent_here).values())
