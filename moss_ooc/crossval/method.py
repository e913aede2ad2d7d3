"""A method as cross-validation and the bootstrap call it, on any subset of the samples."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.crossval.folds import per_sample
from moss_ooc.methods.classes import class_labels
from moss_ooc.prepare.omics import Omics


class Method:
    """A function with its keywords, of which those with a value for each sample follow the subsets."""

    def __init__(self, function: Any, data: Omics, keywords: Mapping[str, Any]) -> None:
        while isinstance(function, partial) and not function.args:
            function, keywords = function.func, {**function.keywords, **keywords}
        if not callable(function):
            raise ValueError(f"The method must be a function, such as mo.pca, and not {type(function).__name__}.")
        self.function, self.data, self.keywords = function, data, dict(keywords)
        self.name = getattr(function, "__name__", "custom").replace("<lambda>", "custom")
        self.is_ours = str(getattr(function, "__module__", "")).startswith("moss_ooc.")
        self._followers = {
            key: per_sample(data, value, key).to_numpy() for key, value in keywords.items() if self._follows(key, value)
        }
        self.labels: pd.Series | None = None
        if keywords.get("labels") is not None:
            self.labels = class_labels(data, keywords["labels"], self.keywords.pop("column", None))
            self._followers["labels"] = self.labels.infer_objects().to_numpy()

    @property
    def strata(self) -> np.ndarray | None:
        """What folds and draws keep in proportion by default."""
        return self._followers.get("labels")

    def _follows(self, key: str, value: Any) -> bool:
        if self.is_ours or key == "labels" or key.startswith("select_"):
            return False
        is_sequence = isinstance(value, list | np.ndarray | pd.Series | pd.Categorical)
        return is_sequence and len(value) == self.data.n_samples and np.ndim(value) == 1

    def keywords_for(self, samples: np.ndarray) -> dict[str, Any]:
        # Threads would draw from a shared generator in any order.
        seeds = {key: deepcopy(own) for key, own in self.keywords.items() if isinstance(own, np.random.Generator)}
        return self.keywords | seeds | {key: values[samples] for key, values in self._followers.items()}
