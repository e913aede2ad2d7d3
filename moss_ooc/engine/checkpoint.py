"""What makes a job repeatable from its journal: its name, and the plan and threads of its first run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from moss_ooc import settings
from moss_ooc.blocks.source import Source
from moss_ooc.engine.digests import digest
from moss_ooc.engine.journal import Journal
from moss_ooc.engine.plan import Plan
from moss_ooc.messages import size_text
from moss_ooc.version import __version__

# Resident size differs a little between runs, and with it the plan for one budget.
_PLAN_SLACK = 1.1


class Checkpoint:
    """A job's use of a checkpoint folder. The job is named by what it declares, or else by its `sources`."""

    def __init__(self, folder: str, label: str) -> None:
        self.sources: list[Source] = []
        self._folder, self._label, self._settings = folder, label, settings.current()
        self._fingerprint = cache(lambda source: source.fingerprint())
        self._declared: str | None = None
        self._journal: Journal | None = None
        self._record: dict[str, Any] = {}

    def declare(self, method: str, arguments: Mapping[str, Any]) -> None:
        if self._journal is None:
            self._declared = digest((method, sorted(arguments.items())), self._fingerprint)
            self.open().check_free()

    def open(self) -> Journal:
        if self._journal is None:
            key = digest((__version__, self._label, self._declared, self.sources), self._fingerprint)
            self._journal = Journal(self._folder, key, declared=self._declared is not None)
        return self._journal

    @property
    def threads(self) -> int:
        """Those of the first run: they decide how products in memory are cut up, and so how they are rounded."""
        return (self.open().recorded or {}).get("threads", self._settings.threads)

    def plan(self, now: Plan) -> Plan:
        """The first run's plan, since another would lead to other passes."""
        journal, budget = self.open(), self._settings.memory
        plan = now if journal.recorded is None else Plan(*journal.recorded["plan"])
        lowered = journal.recorded is not None and budget not in (None, journal.recorded["memory"])
        if lowered and plan.driver_memory > _PLAN_SLACK * now.driver_memory:
            if journal.resuming:
                raise ValueError(
                    f"The interrupted job in {journal.folder} was planned for more than {size_text(budget or 0)}. "
                    "Give it the memory that it had, or delete that folder to start afresh."
                )
            plan, journal.recorded = now, None
        numbers = [plan.task_memory, plan.driver_memory, plan.slots, plan.on_cluster]
        self._record = {"job": self._label, "plan": numbers, "threads": self.threads, "memory": budget}
        return plan

    def answer(self, question: Any, serve: Callable[[], tuple[list[Any], int]]) -> list[Any]:
        return self.open().answer(digest(question, self._fingerprint), serve, self._record)

    def finish(self) -> None:
        if self._journal is not None:
            self._journal.finish()

    def close(self) -> None:
        self.sources.clear()
        self._fingerprint.cache_clear()
