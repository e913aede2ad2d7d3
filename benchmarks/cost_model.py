"""A projection of the time of a fit on a cluster. It is arithmetic on measured rates, and measures nothing itself.

Run ``python -m benchmarks.cost_model --help`` for the rates that it needs.
"""

from __future__ import annotations

import argparse
import math
from dataclasses import dataclass

from moss_ooc.engine.dispatch import BATCH_BYTES, FAN_IN, MOST_BATCHES_A_THREAD

WORKERS = (8, 16, 32, 64, 128, 256)


@dataclass(frozen=True)
class Projection:
    """Seconds of one pass by what they are spent on. Storage and arithmetic overlap; the rest follow each other."""

    arithmetic: float
    storage: float
    network: float
    scheduler: float
    client: float

    @property
    def seconds(self) -> float:
        return max(self.arithmetic, self.storage) + self.network + self.scheduler + self.client

    @property
    def limit(self) -> str:
        return max(vars(self), key=vars(self).__getitem__)


def project_pass(
    workers: int,
    *,
    cell_seconds: float,
    task_seconds: float,
    client_seconds: float,
    storage_rate: float,
    link_rate: float,
    samples: float = 5e5,
    features: float = 1e6,
    cell_bytes: float = 0.25,
    columns: int = 8,
    threads: int = 1,
) -> Projection:
    """One Krylov pass over data that no file cache holds.

    Parameters
    ----------
    cell_seconds
        Of one thread, for a cell in a pass with both products and 8 columns.
    task_seconds
        Of the scheduler, for a task.
    client_seconds
        Of the client between two passes, for each sample and column.
    storage_rate, link_rate
        Bytes a second that the storage gives all workers together, and that one process sends or receives.
    """
    cells, slots = samples * features, workers * threads
    data, operand = cells * cell_bytes, 8 * samples * columns
    batches = slots * min(max(round(data / slots / BATCH_BYTES), 1), MOST_BATCHES_A_THREAD)
    # The operand goes client, scheduler, first worker, and at best doubles its holders from there. Sums come back
    # up a tree in which a worker takes in three others' at each level, and the last four go through the scheduler.
    levels = max(math.ceil(math.log(workers, FAN_IN) - 1e-9) - 1, 0)
    transfers = 2 + math.ceil(math.log2(workers)) + (FAN_IN - 1) * levels + 2 * min(workers, FAN_IN)
    return Projection(
        arithmetic=cells * cell_seconds * math.ceil(columns / 8) / slots,
        storage=data / min(storage_rate, link_rate * workers),
        network=transfers * operand / link_rate,
        scheduler=batches * (1 + 1 / (FAN_IN - 1)) * task_seconds,
        client=samples * columns * client_seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Project the time of a fit on 8 to 256 workers.")
    for name in ("cell-seconds", "task-seconds", "client-seconds", "storage-rate", "link-rate"):
        parser.add_argument(f"--{name}", type=float, required=True)
    for name, default in {"samples": 5e5, "features": 1e6, "cell-bytes": 0.25}.items():
        parser.add_argument(f"--{name}", type=float, default=default)
    for name, default in {"columns": 8, "threads": 1, "passes": 12}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    rates = vars(parser.parse_args())
    passes = rates.pop("passes")
    print("| Workers | Projected seconds a pass | Projected seconds a fit | Largest part |\n|---|---|---|---|")
    for workers in WORKERS:
        one = project_pass(workers, **rates)
        print(f"| {workers} | {one.seconds:.1f} | {passes * one.seconds:.0f} | {one.limit} |")


if __name__ == "__main__":
    main()
