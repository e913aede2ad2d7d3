"""Where a command runs, and within what limits."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from moss_ooc.cli import values
from moss_ooc.cli.console import SECRET_FLAG
from moss_ooc.cli.parsing import Group, Option, UsageError
from moss_ooc.cli.signals import leave_stopping_to_parent

LIMITS = Group(
    "limits",
    Option("--memory", "SIZE", "Peak memory of the whole process, such as 4GB. Default: half of what is free."),
    Option("--threads", "N", "Default: every core that the process may use.", values.count),
    Option("--scratch", "FOLDER", "Where temporary files go. Default: the system's temporary folder."),
)
CLUSTER = Group(
    "Dask cluster",
    Option("--scheduler", "ADDRESS", "A running scheduler, such as tcp://10.0.0.5:8786."),
    Option("--scheduler-file", "FILE", "The file that `dask scheduler --scheduler-file` wrote."),
    Option("--workers", "N", "Start this many worker processes on this machine, on loopback only.", values.count),
    about="Give one of these. Without any, the work runs on threads.",
)
LONG_JOBS = Group(
    "long jobs",
    Option("--checkpoint", "FOLDER", "Keep finished passes here, so that the same command resumes after a fault."),
    Option("--dry-run", None, "Check the options, show the expected passes, bytes, memory and disk, and stop."),
)
GENERAL = Group(
    "general",
    Option(SECRET_FLAG, "JSON", "For fsspec, at every URL, such as '{\"anon\": true}'.", values.json_object),
    Option("--quiet", None, "Print only warnings and errors."),
    Option("--debug", None, "Show the traceback of an error."),
)


@contextmanager
def resources(args: Namespace) -> Iterator[None]:
    """Apply the limits, and connect to the cluster if there is one."""
    from moss_ooc import settings
    from moss_ooc.blocks.scratch import ScratchFolder

    limits, cluster = LIMITS.given(args), CLUSTER.given(args)
    if limits.get("memory", "").replace(".", "").isdecimal() and float(limits["memory"]) < 1e6:
        raise UsageError(f"--memory {limits['memory']} has no unit. Write it like 600MB or 4GB.")
    with ExitStack() as stack:
        stack.enter_context(settings.options(**limits, progress=False if args.quiet else None))
        # A budget or a scratch folder that cannot work is refused now, not after the inputs have been read.
        settings.free_memory()
        if "scratch" in limits:
            with ScratchFolder():
                pass
        if cluster:
            stack.enter_context(_connected(cluster))
        yield


@contextmanager
def _connected(cluster: dict[str, Any]) -> Iterator[None]:
    """When the user stops the job, Dask's log of the tasks that it abandons is no news."""
    import logging

    from moss_ooc.engine.cluster import connect

    with ExitStack() as afterwards, connect(**cluster) as client:
        if client is not None and "workers" in cluster:
            client.run(leave_stopping_to_parent)
        try:
            yield
        except KeyboardInterrupt:
            afterwards.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            raise
