"""The memory plan: how a job's free memory is shared out."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from moss_ooc import settings
from moss_ooc.engine.reduction import Worker
from moss_ooc.messages import size_text

# Below this a task costs more to schedule than to run; above the other, cores idle at a pass's end.
SMALLEST_TASK_BYTES = 2**22
_LARGEST_TASK_BYTES = 2**27
_TASK_SHARE, _DRIVER_SHARE = 0.35, 0.6
_WORKER_SHARE = 0.6


@dataclass(frozen=True)
class Plan:
    """Bytes for all running tasks together and for the solver, and the number of tasks that can run at once."""

    task_memory: float
    driver_memory: float
    slots: int
    on_cluster: bool
    workers: dict[str, Worker] | None = field(default=None, compare=False)

    @classmethod
    def now(cls) -> Plan:
        """For this process's threads."""
        free = settings.free_memory()
        return cls(free * _TASK_SHARE, free * _DRIVER_SHARE, settings.current().threads, False)

    def on(self, workers: dict[str, Worker], *, least: float = 0, most: float = np.inf) -> Plan:
        """The same solver with its tasks on workers, each of which gets at most ``most`` bytes.

        Workers that cannot give a task ``least`` bytes are left out, unless none can. One without a memory limit
        is taken to be like this machine.
        """
        shares = {
            address: (memory * _WORKER_SHARE * _TASK_SHARE if memory else self.task_memory) / threads
            for address, (threads, memory) in workers.items()
        }
        chosen = {address: workers[address] for address in workers if shares[address] >= least * (1 - 1e-9)} or workers
        slots = sum(worker.threads for worker in chosen.values())
        return Plan(
            min(most, *(shares[address] for address in chosen)) * slots, self.driver_memory, slots, True, chosen
        )

    @property
    def per_task(self) -> float:
        return self.task_memory / self.slots

    @property
    def largest_task(self) -> float:
        """Threads can take turns with the memory; workers cannot."""
        return self.per_task if self.on_cluster else self.task_memory

    def threads_for(self, task_bytes: float, what: str) -> int:
        """How many tasks of this size may run at once. Raises if not even one fits."""
        limit = self.largest_task
        if task_bytes > limit:
            extra = size_text((task_bytes - limit) / _TASK_SHARE / (_WORKER_SHARE if self.on_cluster else 1))
            fix = f"Give each worker thread {extra} more." if self.on_cluster else f"Raise memory by {extra} or more."
            raise ValueError(f"The memory budget is too small: {what} needs {size_text(task_bytes)} at a time. {fix}")
        return int(min(self.slots, self.task_memory // max(task_bytes, 1)))

    def require(self, nbytes: float, what: str, *, sharers: int = 1) -> None:
        """Refuse, before long work, a job whose operands and results cannot fit."""
        lacking = nbytes * sharers - self.driver_memory
        if lacking > 0:
            raise ValueError(
                f"The memory budget is too small: {what} needs about {size_text(nbytes * sharers)}. "
                f"Raise memory by {size_text(lacking / _DRIVER_SHARE)} or more, or ask for fewer components."
            )

    def task_size(self, total_bytes: float, output_bytes: float) -> float:
        """Bytes of data for one task: enough tasks to share out evenly, few enough for a small graph."""
        # Workers get their pieces in batches, which come out more nearly equal if the pieces are small.
        even = min(total_bytes / ((16 if self.on_cluster else 6) * self.slots), _LARGEST_TASK_BYTES)
        worth_its_output = min(32 * output_bytes, total_bytes / self.slots)
        return max(even, SMALLEST_TASK_BYTES, worth_its_output, total_bytes / max(512, 16 * self.slots))

    def task_count(self, wanted: float) -> int:
        """About so many tasks, in whole rounds: one task more would leave all other cores idle while it runs."""
        return max(1, round(wanted)) if wanted < self.slots else round(wanted / self.slots) * self.slots
