"""Run one job in a process of its own, under a time limit, and record its time and peak memory."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parents[1]
RESULT = "RESULT "
ABSENT = "ABSENT"
_OUR_LIMIT = 3600
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "DASK_NUM_WORKERS")


@dataclass(frozen=True)
class Outcome:
    """``status`` is "ok", "absent", "not run", "disk too small", "timed out" or "crashed"."""

    status: str
    seconds: float = float("nan")
    peak_bytes: float = float("nan")
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Bench:
    """Where data go, and how jobs run. Peers get ``limit`` seconds, and with none they are not run."""

    data: Path
    threads: int
    limit: float
    quick: bool
    peer_python: str
    most_cells: float

    def module(self, module: str, job: str, **spec: Any) -> Outcome:
        return self._run([sys.executable, "-m", module, job, self._json(spec)], _OUR_LIMIT)

    def ours(self, job: str, **spec: Any) -> Outcome:
        return self.module("benchmarks.jobs", job, **spec)

    def python(self, *words: object, repeats: int = 1) -> Outcome:
        """A whole process, start-up included. Where it is repeated, a first run warms the caches."""
        runs = [self._run([sys.executable, *words], _OUR_LIMIT) for _ in range(repeats + (repeats > 1))]
        return sorted(runs[-repeats:], key=lambda run: run.seconds)[repeats // 2]

    def command_line(self, *words: object, repeats: int = 1) -> Outcome:
        return self.python("-m", "moss_ooc", *words, repeats=repeats)

    def peer(self, *command: object) -> Outcome:
        return self._run(command, self.limit) if self.limit else Outcome("not run")

    def python_peer(self, job: str, **spec: Any) -> Outcome:
        """In this environment, or else in the one that holds peers with other needs."""
        for python in dict.fromkeys([sys.executable, self.peer_python]):
            outcome = self.peer(python, "-m", "benchmarks.peers", job, self._json(spec))
            if outcome.status != "absent":
                break
        return outcome

    def r_peer(self, job: str, **spec: Any) -> Outcome:
        return self.peer("Rscript", ROOT / "benchmarks" / "peers.R", job, self._json(spec))

    def pcaone(self, prefix: Path, k: int) -> Outcome:
        """Out of core in 1 GB. It refuses that for genotypes that need less, and they get its solver for memory."""
        mode = ["-m", 1, "-S"] if 32 * prefix.with_suffix(".bed").stat().st_size > 2**30 else ["--svd", 0]
        return self.peer("PCAone", "-b", prefix, "-k", k, *mode, "-n", self.threads, "-o", prefix)

    def plink2(self, prefix: Path, k: int) -> Outcome:
        return self.peer("plink2", "--bfile", prefix, "--pca", k, "approx", "--threads", self.threads, "--out", prefix)

    def _json(self, spec: dict[str, Any]) -> str:
        return json.dumps({"threads": self.threads, "scratch": self.data} | spec, default=str)

    def _run(self, words: Sequence[object], limit: float) -> Outcome:
        command = [str(word) for word in words]
        if shutil.which(command[0]) is None:
            return Outcome("absent")
        # These two, where a machine sets them, hold OpenBLAS to older instructions than the processor has.
        environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
        environment |= dict.fromkeys(_THREAD_VARIABLES, str(self.threads)) | {"TMPDIR": str(self.data)}
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=ROOT, env=environment, start_new_session=True
            )
            try:
                peak = _watch(process, started + limit)
                seconds, code = time.perf_counter() - started, process.poll()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(0)
            lines = output.read().splitlines()
        if ABSENT in lines:
            return Outcome("absent")
        if code is None:
            return Outcome("timed out", limit, peak)
        if code:
            return Outcome("crashed", peak_bytes=peak, facts={"error": " ".join(lines[-2:])[:300] or f"exit {code}"})
        facts = next((json.loads(line[len(RESULT) :]) for line in lines if line.startswith(RESULT)), {})
        return Outcome("ok", facts.pop("seconds", seconds), facts.pop("peak_bytes", peak), facts)


def _watch(process: subprocess.Popen[bytes], deadline: float) -> float:
    """The peak resident size of the process or of one that it starts, polled until it ends or the deadline passes."""
    peak, polls = 0.0, 0
    children: list[psutil.Process] = []
    while process.poll() is None and time.perf_counter() < deadline:
        polls += 1
        with suppress(OSError, psutil.Error, StopIteration):
            # A peer's command may be a script. Looking for its children is too slow to do at every poll.
            if polls.bit_count() == 1:
                children = psutil.Process(process.pid).children(recursive=True)
            for pid in (process.pid, *(child.pid for child in children)):
                peak = max(peak, peak_resident(pid))
        time.sleep(0.01)
    return peak


def peak_resident(pid: int) -> float:
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss
    return 1024 * int(next(line for line in status.read_text().splitlines() if line.startswith("VmHWM")).split()[1])
