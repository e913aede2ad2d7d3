"""Extrapolation for slow ascents."""

from __future__ import annotations

import numpy as np


class Momentum:
    """Nesterov's scheme. Unlike root finders it is not drawn to saddle points. Make a new one when a step loses."""

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._steps = 0

    def ahead(self, point: np.ndarray) -> np.ndarray:
        """Where to take the next step from, now that the last one has led to ``point``."""
        last, self._last = self._last, point
        if last is None:
            return point
        self._steps += 1
        return point + self._steps / (self._steps + 3) * (point - last)
