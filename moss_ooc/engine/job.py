"""One call of the API: its memory plan, its progress, and the count of what it has read."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock, RLock
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS has to be loaded before the thread pools are listed)
from threadpoolctl import ThreadpoolController

from moss_ooc import settings
from moss_ooc.blocks.source import Source
from moss_ooc.blocks.views import leaves
from moss_ooc.engine.checkpoint import Checkpoint
from moss_ooc.engine.lockstep import Lockstep, sharers
from moss_ooc.engine.plan import Plan
from moss_ooc.engine.reduction import active_client
from moss_ooc.progress import Progress

if TYPE_CHECKING:
    from moss_ooc.engine.cluster import Cluster

Result = TypeVar("Result")
# Serves the requests of every fit that waits, in one pass, and answers in their order.
Server = Callable[["Job", list[Any]], list[Any]]

# A pass over a scratch copy of up to this size takes less time than a round trip to the workers.
SMALL_SCRATCH_BYTES = 2**26

_CURRENT: ContextVar[Job | None] = ContextVar("moss_ooc_job", default=None)


class Job:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.bytes_read = 0
        self.passes_ahead = 0
        # Scratch copies by their original. They go with the job.
        self.staged: dict[Source, Source] = {}
        self.staging = Lock()
        self._reads: Counter[Source] = Counter()
        self._fingerprints: dict[Source, str] = {}
        self._lockstep = Lockstep(self._serve)
        self._planning = RLock()
        self._plans: tuple[Plan, Plan] | None = None
        self._on_workers: dict[Source, bool] = {}
        folder, client = settings.current().checkpoint, active_client()
        self.checkpoint = None if folder is None else Checkpoint(folder, progress.label)
        self.cluster: Cluster | None = None
        if client is not None:
            from moss_ooc.engine import cluster

            self.cluster = cluster.Cluster(client)

    def declare(self, method: str, arguments: Mapping[str, Any]) -> None:
        """Name the call, so that a checkpoint made with other arguments is refused. Only the outermost counts.

        Blocks among the arguments count by their fingerprints.
        """
        if self.checkpoint is not None:
            self.checkpoint.declare(method, arguments)

    def admit(self, source: Source, name: str | None = None) -> bool:
        """Settle who reads this source, and say whether workers do.

        What only this process holds, in memory or in a scratch folder, is read by its own threads.
        """
        with self._planning:
            if source not in self._on_workers:
                self._on_workers[source] = self._suits_workers(source)
                if self.checkpoint is not None:
                    self.checkpoint.sources.append(source)
            if self.cluster is not None and name is not None:
                self.cluster.names[source] = name
            return self._on_workers[source]

    @property
    def plan(self) -> Plan:
        """What steers the solvers' routes. It is made on first use, when the inputs are open, and never changes."""
        return self._planned()[0]

    def plans_for(self, groups: Iterable[Sequence[Source]]) -> dict[Plan, list[int]]:
        """Where groups of sources are read in this pass, by their positions: here, or on the workers there are now."""
        remote = [all(self.admit(source) for source in sources) for sources in groups]
        plans = {False: self._planned()[1]}
        if self.cluster is not None and any(remote):
            plans[True] = plans[False].on(self.cluster.workers(), least=self.plan.per_task)
        return {plans[place]: [i for i, own in enumerate(remote) if own == place] for place in sorted(set(remote))}

    @property
    def workspace(self) -> float:
        """Bytes that the calling fit may hold, which it shares with those that run beside it."""
        return self.plan.driver_memory / sharers()

    def require(self, nbytes: float, what: str) -> None:
        self.plan.require(nbytes, what, sharers=sharers())

    def request(self, server: Server, request: Any) -> Any:
        """Have one pass serve this request, together with those of the fits that run beside the caller."""
        return self._lockstep.request(server, request)

    def together(self, fits: Sequence[Callable[[], Result]]) -> list[Result]:
        """Run plain blocking code side by side, so that one read of the data serves them all."""
        if self.checkpoint is not None:
            self.checkpoint.open()  # Before the fits race to admit their sources, which name the job.
        return self._lockstep.together(fits)

    def _serve(self, server: Server, requests: list[Any]) -> list[Any]:
        if self.checkpoint is None:
            return server(self, requests)

        def serve() -> tuple[list[Any], int]:
            before = self.bytes_read
            return server(self, requests), self.bytes_read - before

        self._planned()
        return self.checkpoint.answer((server, requests), serve)

    def _suits_workers(self, source: Source) -> bool:
        if self.cluster is None or source.resident:
            return False
        if not any(getattr(part, "keep_alive", None) for part in leaves(source)):
            return True
        return (
            source.nbytes > SMALL_SCRATCH_BYTES and bool(self.cluster.workers()) and not self.cluster.blind_to(source)
        )

    def _planned(self) -> tuple[Plan, Plan]:
        """The plan for routes, and the one for this process's threads."""
        with self._planning:
            if self._plans is None:
                routes = here = Plan.now()
                places = set(self._on_workers.values())
                if (
                    self.cluster is not None
                    and places != {False}
                    and (workers := self.cluster.workers(wait=bool(places)))
                ):
                    routes = here.on(workers, most=math.inf if places == {True} else here.per_task)
                self._plans = routes if self.checkpoint is None else self.checkpoint.plan(routes), here
            return self._plans

    def close(self) -> None:
        """Let go of the sources now, so that scratch copies are removed without waiting for the collector."""
        for sources in (self.staged, self._reads, self._fingerprints, self._on_workers):
            sources.clear()
        for part in (self.cluster, self.checkpoint):
            if part is not None:
                part.close()

    def begin_pass(self, nbytes: float) -> None:
        self.passes_ahead = max(self.passes_ahead - 1, 0)
        self.progress.expect(nbytes * (1 + self.passes_ahead))

    def is_verified(self, source: Source) -> bool:
        """Whether this job has checked all of the source's checksums."""
        return source in self._fingerprints

    def count_read(self, source: Source, nbytes: int, *, whole: bool, name: str) -> None:
        self.bytes_read += nbytes
        self._reads[source] += nbytes
        if whole and not source.resident:
            fingerprint = source.fingerprint()
            if self._fingerprints.setdefault(source, fingerprint) != fingerprint:
                raise OSError(f"Block {name!r} changed while it was being read. Let its writer finish, then run again.")

    def meter(self) -> Callable[[], dict[str, Any]]:
        """A function that gives the passes, bytes and seconds spent since now.

        The passes are those over the block that was read most often, with a part of one rounded up.
        """
        reads, nbytes, started = self._reads.copy(), self.bytes_read, perf_counter()

        def spent() -> dict[str, Any]:
            shares = [read / max(source.nbytes, 1) for source, read in (self._reads - reads).items()]
            passes = math.ceil(max(shares, default=0) - 1e-6)
            return {"passes": passes, "bytes_read": self.bytes_read - nbytes, "seconds": perf_counter() - started}

        return spent


@contextmanager
def running(label: str) -> Iterator[Job]:
    """The job of the enclosing call, or a new one."""
    enclosing = _CURRENT.get()
    if enclosing is not None:
        yield enclosing
        return
    # Tasks run in parallel, and BLAS threads that spin between calls would take their cores.
    with Progress(label) as progress, _blas().limit(limits=1):
        token = _CURRENT.set(job := Job(progress))
        try:
            yield job
            if job.checkpoint is not None:
                job.checkpoint.finish()
        finally:
            _CURRENT.reset(token)
            job.close()


def current_job() -> Job:
    job = _CURRENT.get()
    if job is None:
        raise RuntimeError("Passes need a job: wrap them in `with running(label)`.")
    return job


def local_threads() -> int:
    """Threads for the calling fit's own arithmetic, between passes."""
    job = _CURRENT.get()
    threads = settings.current().threads if job is None or job.checkpoint is None else job.checkpoint.threads
    return max(1, threads // sharers())


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
