"""The inside of a Python job's process. Uses the standard library alone, since peers may have their own Python."""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

# A job takes its description, and a stack for what must stay open. It sets up, and returns the part to time.
Job = Callable[[dict[str, Any], ExitStack], Callable[[], Any]]

_MOST_REPEATS = 7


def serve(jobs: Mapping[str, Job], describe: Callable[[Any, dict[str, Any]], dict[str, Any]]) -> None:
    """Run the job that the command line names. A short one is repeated, and its median time is reported."""
    spec, times = json.loads(sys.argv[2]), []
    with ExitStack() as stack:
        try:
            work = jobs[sys.argv[1]](spec, stack)
        except ModuleNotFoundError:
            print("ABSENT")
            return
        while len(times) < spec.get("repeats", _MOST_REPEATS) and _is_cheap(times):
            result = None  # or two results would count in the peak
            started = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - started)
        print("RESULT", json.dumps({"seconds": statistics.median(times)} | describe(result, spec)))


def _is_cheap(times: list[float]) -> bool:
    """Short jobs run for two seconds, and those of under ten seconds three times."""
    return sum(times) < 2 or (len(times) < 3 and times[0] < 10)
