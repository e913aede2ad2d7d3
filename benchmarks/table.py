"""Results as rows: printed as they come, and written as Markdown and JSON."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import Outcome
from moss_ooc.messages import size_text

_COLUMNS = ("job", "program", "seconds", "peak memory", "passes", "accuracy", "ratio")


class Table:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.rows: list[dict[str, Any]] = []
        self._lines = [_line(_COLUMNS), _line(["---"] * len(_COLUMNS))]
        print(f"\n## {name}\n", *self._lines, sep="\n", flush=True)

    def add(
        self, job: str, program: str, outcome: Outcome, *, exact: Outcome | None = None, ratio: str = "", **more: Any
    ) -> Outcome:
        """``exact`` holds the singular values to compare with."""
        facts, accuracy = outcome.facts, []
        if exact is not None and facts.get("values") and exact.facts.get("values"):
            accuracy.append(f"d off by {np.abs(np.divide(facts['values'], exact.facts['values']) - 1).max():.0e}")
        if "f1" in facts:
            accuracy.append(f"F1 {facts['f1']:.2f}")
        if facts.get("converged") is False:
            accuracy.append("not converged")
        time = {"ok": f"{outcome.seconds:.3g}", "timed out": f"timed out at {outcome.seconds:.0f}"}
        peak = size_text(outcome.peak_bytes) if outcome.peak_bytes > 0 else ""
        note = facts.get("error") or ", ".join(accuracy)
        line = _line(
            [job, program, time.get(outcome.status, outcome.status), peak, facts.get("passes", ""), note, ratio]
        )
        print(line, flush=True)
        self._lines.append(line)
        self.rows.append({"job": job, "program": program, **vars(outcome), **more})
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{self.name}.md").write_text("\n".join(self._lines) + "\n")
        (self.folder / f"{self.name}.json").write_text(json.dumps(self.rows, indent=1))
        return outcome

    def add_peer(
        self, job: str, program: str, peer: Outcome, ours: Outcome, target: float | None = None, **more: Any
    ) -> None:
        ratio = ""
        if ours.status == "ok" and peer.status in ("ok", "timed out"):
            ratio = f"{'over ' if peer.status == 'timed out' else ''}{peer.seconds / ours.seconds:.3g}x ours"
            ratio += f" (target {target:g}x)" if target else ""
        self.add(job, program, peer, ratio=ratio, peer=True, **more)


def relative(outcome: Outcome, base: Outcome, what: str, most: float | None = None, scale: float = 1) -> str:
    if outcome.status != "ok" or base.status != "ok":
        return ""
    return f"{outcome.seconds / base.seconds * scale:.3g}x {what}" + (f" (at most {most:g}x)" if most else "")


def _line(cells: Any) -> str:
    return "| " + " | ".join(str(cell).replace("|", "/") for cell in cells) + " |"
