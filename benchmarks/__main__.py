"""The command that runs the suites."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import sweep, targets
from benchmarks.budgets import budgets
from benchmarks.figure1b import figure1b
from benchmarks.inputs import inputs
from benchmarks.measuring import Bench
from benchmarks.table import Table

SUITES = {
    suite.__name__: suite
    for suite in (
        targets.continuous,
        targets.tuning,
        targets.shapes,
        targets.movie,
        targets.bounded,
        targets.text,
        targets.cluster,
        targets.scaling,
        targets.genotypes,
        targets.flagship,
        targets.small,
        targets.exploring,
        figure1b,
        sweep.features,
        inputs,
        budgets,
    )
}


def main() -> int:
    listing = "\n".join(f"  {name:<11}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=f"suites:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", default=["continuous"], help="default: continuous; or all")
    parser.add_argument("--quick", action="store_true", help="tiny data: checks that the suites run")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), help="folder for the tables")
    parser.add_argument("--data", type=Path, help="folder for simulated data, which are removed afterwards")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--limit", type=float, default=600, help="seconds that a peer may take, loading included")
    parser.add_argument("--no-peers", action="store_true", help="time only moss_ooc")
    parser.add_argument("--peer-python", default=sys.executable, help="a second Python, for peers with other needs")
    parser.add_argument("--most-cells", type=float, default=float("inf"), help="figure1b leaves out larger cells")
    given = parser.parse_args()
    names = list(SUITES) if given.suites == ["all"] else given.suites
    if unknown := [name for name in names if name not in SUITES]:
        parser.error(f"no such suite: {', '.join(unknown)}")
    failures = 0
    with tempfile.TemporaryDirectory(dir=given.data) as data:
        limit = 0 if given.no_peers else given.limit
        bench = Bench(Path(data).resolve(), given.threads, limit, given.quick, given.peer_python, given.most_cells)
        for name in names:
            SUITES[name](bench, table := Table(name, given.out))
            failures += sum(row["status"] == "crashed" and not row.get("peer") for row in table.rows)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
