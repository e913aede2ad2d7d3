"""A ``distributed`` cluster: connecting to one, what its workers have and can see, and passes that outlive them."""

from __future__ import annotations

import asyncio
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, KilledWorker, LocalCluster
from distributed.comm import get_address_host_port

from moss_ooc import settings
from moss_ooc.blocks.location import redact
from moss_ooc.blocks.source import Source
from moss_ooc.checks import checked_count
from moss_ooc.engine.dispatch import BATCH_BYTES, Batch, Depot, WorkerLost, run_graph, share_out
from moss_ooc.engine.reduction import Partial, Worker
from moss_ooc.engine.shipping import Parcel, pack

CONNECT_SECONDS = 10.0
ATTEMPTS = 5
_POLL_SECONDS = 0.1
_QUIET_POLLS = 20


@contextmanager
def connect(
    scheduler: str | None = None, scheduler_file: str | os.PathLike[str] | None = None, workers: int | None = None
) -> Iterator[Client | None]:
    """Make a cluster the active one inside a ``with`` block. With no argument, nothing changes.

    Parameters
    ----------
    scheduler
        The address of a running scheduler, such as ``"tcp://10.0.0.5:8786"``.
    scheduler_file
        The file that ``dask scheduler --scheduler-file`` wrote.
    workers
        Start this many one-thread workers on this machine. They listen on loopback only, and end with the block.
    """
    given = sum(value is not None for value in (scheduler, scheduler_file, workers))
    if given > 1:
        raise ValueError("Give only one of a scheduler address, a scheduler file and a number of local workers.")
    with ExitStack() as stack:
        if workers is not None:
            yield stack.enter_context(Client(stack.enter_context(_local_cluster(workers))))
        else:
            address = scheduler if scheduler_file is None else _address_in(os.path.expanduser(scheduler_file))
            yield None if address is None else stack.enter_context(_client(address))


def _local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=checked_count(workers, "workers"),
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        local_directory=settings.current().scratch,
    )


def _address_in(path: str) -> str:
    """Dask would wait for the file for ever. A scheduler that was started just now gets a moment to write it."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            with open(path) as file:
                return json.load(file)["address"]
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            if time.monotonic() > deadline:
                advice = f"Start `dask scheduler --scheduler-file {path}` first, which writes it."
                if isinstance(error, FileNotFoundError):
                    raise FileNotFoundError(f"The scheduler file {path} does not exist. {advice}") from None
                raise ValueError(f"{path} is not a scheduler file: it holds no address. {advice}") from None
        time.sleep(_POLL_SECONDS)


def _client(address: str) -> Client:
    try:
        # Checked first, because a client that fails on its address stays Dask's default one.
        get_address_host_port(address)
        return Client(address, timeout=CONNECT_SECONDS)
    except OSError:
        raise ConnectionError(
            f"No Dask scheduler answers at {redact(address)} within {CONNECT_SECONDS:g} seconds. "
            "Check that it is running, and that this machine can reach it."
        ) from None
    except ValueError:
        raise ValueError(f"{redact(address)!r} is not a scheduler's address. Write it like tcp://HOST:8786.") from None


class Cluster:
    """A client as one job uses it. `names` says which block a source belongs to, for messages."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.names: dict[Source, str] = {}
        self._depot = Depot(client)

    def workers(self, *, wait: bool = True) -> dict[str, Worker]:
        """The workers that take tasks now, by address. Waits for the first, which may stand in a batch queue."""
        polls = 0
        while True:
            info = self.client.scheduler_info(n_workers=-1) if self.client.status == "running" else None
            if not info:
                raise ConnectionError("The Dask scheduler has gone. Connect again; with a checkpoint, the job resumes.")
            found = {
                address: Worker(worker["nthreads"], worker["memory_limit"] or None)
                for address, worker in info["workers"].items()
                if worker.get("status", "running") == "running"
            }
            if found or not wait:
                return found
            polls += 1
            if polls == _QUIET_POLLS and settings.current().progress is not False:
                print(f"Waiting for a worker at {info['address']}.", file=sys.stderr, flush=True)
            time.sleep(_POLL_SECONDS)

    def blind_to(self, source: Source) -> dict[str, str]:
        """The workers that cannot read the source's first cell, with the reason that each gives."""
        answers = self.client.run(_try_on_worker, pack(source), on_error="ignore")
        return {address: problem for address, problem in answers.items() if problem}

    def reduce(
        self,
        work: Callable[[Any, Any], Partial],
        shared: Any,
        pieces: Sequence[Any],
        *,
        on_done: Callable[[Any], None],
        workers: dict[str, Worker] | None = None,
        take_rows: Callable[[Partial], Partial] = lambda partial: partial,
        rows_bytes: float = 0,
        check_first: bool = False,
    ) -> Partial:
        """As `reduce_pieces`. Dask redoes a lost worker's tasks; if operands were lost too, the pass is repeated.

        Whether workers see the sources is asked once a task has failed, or with ``check_first`` beforehand, for work
        that reports faults instead of raising them.
        """
        sources: dict[Source, None] = {}
        parcel = pack((work, shared), lambda value: sources.setdefault(value) if isinstance(value, Source) else None)
        if check_first and self.workers():
            self._refuse_unseen(sources)
        sizes = [getattr(piece, "nbytes", BATCH_BYTES) for piece in pieces]
        pending = set(range(len(pieces)))

        def on_batch(batch: Batch, partial: Partial) -> Partial:
            for index in pending.intersection(range(len(pieces))[batch.pieces]):
                pending.remove(index)
                on_done(pieces[index])
            return take_rows(partial)

        for _ in range(ATTEMPTS):
            threads = {address: worker.threads for address, worker in (workers or self.workers()).items()}
            batches = share_out(sizes, threads, rows_bytes)
            try:
                operands = self._depot.send([parcel, *(pack(pieces[batch.pieces]) for batch in batches)], batches)
                return run_graph(self.client, batches, operands, rows_bytes > 0, on_batch)
            except (WorkerLost, CancelledError, KilledWorker) as error:
                loss, workers = error, None
                self._depot.clear()
            except (OSError, ValueError):
                self._refuse_unseen(sources)
                raise
        raise OSError(
            f"Workers were lost in each of {ATTEMPTS} attempts at one pass. Their logs say why; the usual causes "
            "are too little memory and the end of a batch job's time."
        ) from loss

    def close(self) -> None:
        self._depot.clear()
        self.names.clear()

    def _refuse_unseen(self, sources: dict[Source, None]) -> None:
        """A worker reports a path that it cannot see as missing or damaged data, which would mislead."""
        for source in sources:
            blind = self.blind_to(source)
            if blind and not _problem(source):
                address, problem = next(iter(blind.items()))
                subject = f"Block {self.names[source]!r}" if source in self.names else "The input"
                raise FileNotFoundError(
                    f"{subject} can be read here, but the worker at {address} cannot see it. Put the data, and the "
                    "scratch folder, on a file system that every worker mounts at the same path, or at a URL that "
                    f"they can reach. The worker reports: {problem}"
                ) from None


async def _try_on_worker(parcel: Parcel) -> str:
    def attempt() -> str:
        try:
            return _problem(parcel.open())
        except (OSError, ValueError) as error:
            return str(error)

    return await asyncio.to_thread(attempt)


def _problem(source: Source) -> str:
    try:
        if source.nbytes:
            source.read(slice(0, 1), slice(0, 1), verify=False)
    except (OSError, ValueError) as error:
        return str(error) or type(error).__name__
    return ""
