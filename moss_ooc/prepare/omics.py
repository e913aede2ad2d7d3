"""Several blocks on the same samples, and how they are to be prepared."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from moss_ooc.blocks.block import Block
from moss_ooc.blocks.opening import open_blocks
from moss_ooc.blocks.sample_table import read_sample_table
from moss_ooc.messages import counted, examples, warn
from moss_ooc.prepare import covariates as covariate_terms
from moss_ooc.prepare.alignment import Alignment, align, align_table

_WEIGHT_RULES = ("variance", "mfa", "none")


class Omics:
    """Blocks aligned by sample ID. Nothing is computed until a method asks, and no input is changed.

    Inside each pass, missing cells take the feature's mean, covariates are regressed out, features are
    standardised and blocks are weighted, in that order.

    Parameters
    ----------
    blocks
        By name: paths, NumPy, pandas, xarray or Dask arrays, AnnData, or anything else that `open_block` takes.
    covariates
        Path or DataFrame, indexed by sample ID. Text and categorical columns are factors.
    scale
        Divide each feature by its standard deviation; also by block name, with True for those not named.
    block_weights
        ``"variance"`` gives every block the same total variance and keeps the sum over blocks; ``"mfa"`` gives
        every block a first singular value of 1; ``"none"``; or factors by block name, with 1 for those not named.
    join
        ``"inner"`` keeps the samples that every block has; ``"outer"`` also those that lack a block.
    max_missing
        Features with a larger share of missing values get weight zero, and are listed in ``fit.dropped``.

    Attributes
    ----------
    blocks, sample_ids, notes
        The opened blocks by name, the samples in the order of every result, and what was assumed or left out.
    """

    blocks: dict[str, Block]
    sample_ids: np.ndarray
    notes: list[str]
    scale: dict[str, bool]
    block_weights: str | dict[str, float]
    join: str
    max_missing: float
    _alignment: Alignment
    _covariates: pd.DataFrame | None
    # Positions among the aligned samples: of all, of this view's, and of those that shuffled blocks give instead.
    _everyone: np.ndarray
    _taken: np.ndarray
    _orders: dict[str, np.ndarray]

    def __init__(
        self,
        blocks: Any,
        *,
        covariates: Any = None,
        scale: bool | Mapping[str, bool] = True,
        block_weights: str | Mapping[str, float] = "variance",
        join: str = "inner",
        max_missing: float = 0.2,
    ) -> None:
        if join not in ("inner", "outer"):
            raise ValueError(f'join={join!r} is not known. Use "inner" or "outer".')
        if not isinstance(max_missing, Real) or not 0 <= max_missing <= 1:
            raise ValueError(f"max_missing={max_missing!r} is not a share. Give a number from 0 to 1, such as 0.2.")
        self.blocks = open_blocks(blocks)
        if not self.blocks:
            raise ValueError('No blocks were given. Name at least one, as in {"rna": "rna.csv"}.')
        self.join, self.max_missing = join, float(max_missing)
        self.scale = self._checked_scale(scale)
        self.block_weights = self._checked_weights(block_weights)
        self._alignment = align(self.blocks, join)
        for rows in self._alignment.rows.values():
            rows.flags.writeable = False  # `rows` hands them out
        self._taken = self._everyone = np.arange(len(self._alignment.sample_ids))
        self._orders = {}
        self.sample_ids = self._alignment.sample_ids
        notes = [*self._alignment.notes, *self._notes_on_join()]
        self._covariates = None
        if covariates is not None:
            table, matched = self._sample_table(covariates, "covariate")
            self._covariates, imputed = covariate_terms.clean(table)
            notes += matched + imputed
        if notes:
            warn(" ".join(notes))
        self.notes = [f"Block {name!r}: {note}" for name, block in self.blocks.items() for note in block.notes] + notes

    @property
    def n_samples(self) -> int:
        return len(self.sample_ids)

    @property
    def covariate_names(self) -> list[str]:
        return [] if self._covariates is None else list(self._covariates)

    @property
    def identity(self) -> list[Any]:
        """All that decides the prepared matrix, for a checkpoint to recognise these data by."""
        options = self.scale, self.block_weights, self.max_missing
        return [self.blocks, self._alignment.rows, self._taken, self._orders, self._covariates, options]

    def rows(self, name: str) -> np.ndarray:
        """Each sample's position in the block, or -1 where the block lacks it."""
        rows, order = self._alignment.rows[name], self._orders.get(name, self._taken)
        return rows if order is self._everyone else rows[order]

    def covariates(self, name: str) -> pd.DataFrame | None:
        """The covariates of the samples that the block contributes, which differ from block to block once shuffled."""
        if not self.covariate_names or self._covariates is None:
            return None
        return self._covariates.iloc[self._orders.get(name, self._taken)]

    def annotations(self, table: Any, what: str = "annotation") -> pd.DataFrame:
        """Values for each sample, NaN where there is none, from a path, Series or DataFrame (by ID) or a sequence."""
        if not isinstance(table, str | os.PathLike | pd.DataFrame | pd.Series | Mapping):
            if len(table) != self.n_samples:
                raise ValueError(
                    f"There are {len(table):,} {what} values for {self.n_samples:,} samples. "
                    "Give one for each sample, or a Series indexed by sample ID."
                )
            aligned = pd.DataFrame(table).reset_index(drop=True)
            aligned = aligned.set_axis([what], axis=1) if aligned.shape[1] == 1 else aligned
        else:
            aligned = self._sample_table(pd.Series(table) if isinstance(table, Mapping) else table, what)[0]
            aligned = aligned.iloc[self._taken]
        return aligned.set_axis(pd.Index(self.sample_ids.astype(object), name="sample"))

    def take(self, samples: np.ndarray) -> Omics:
        """A view of the samples at these positions, which may repeat, or under this mask. Nothing is copied."""
        view = copy.copy(self)
        view._taken, view.sample_ids = self._taken[samples], self.sample_ids[samples]
        view._orders = {name: order[samples] for name, order in self._orders.items()}
        return view

    def shuffled(self, orders: Mapping[str, np.ndarray]) -> Omics:
        """A view in which the named blocks give their samples, with their covariates, in these orders."""
        self.check_names(orders, "orders")
        view = copy.copy(self)
        view._orders = self._orders | {
            name: np.take(self._orders.get(name, self._taken), orders[name]) for name in orders
        }
        return view

    def only(self, names: Iterable[str]) -> Omics:
        """A view of these blocks, with the same samples."""
        names = list(names)
        self.check_names(names, "blocks")
        view = copy.copy(self)
        view.blocks = {name: self.blocks[name] for name in names}
        return view

    def unweighted(self) -> Omics:
        """A view without block weights, for the methods that treat each block on its own scale."""
        view = copy.copy(self)
        view.block_weights = "none"
        return view

    def check_names(self, names: Iterable[str], argument: str) -> None:
        unknown = [name for name in names if name not in self.blocks]
        if unknown:
            raise ValueError(
                f"{argument} names {examples(unknown)}, which is not a block. Use one of {examples(self.blocks, 12)}."
            )

    def _sample_table(self, table: Any, what: str) -> tuple[pd.DataFrame, list[str]]:
        if isinstance(table, np.ndarray | list):
            table = pd.DataFrame(table)
        known = None if self._alignment.by_position else self._alignment.sample_ids
        read = read_sample_table(table, known_samples=known)
        aligned, notes = align_table(read, self._alignment, what)
        return aligned, [*read.attrs.get("notes", ()), *notes]

    def _checked_scale(self, scale: bool | Mapping[str, bool]) -> dict[str, bool]:
        given = scale if isinstance(scale, Mapping) else dict.fromkeys(self.blocks, scale)
        self.check_names(given, "scale")
        if not all(isinstance(value, bool | np.bool_) for value in given.values()):
            raise ValueError(f"scale={scale!r} is not known. Use True, False, or one of them by block name.")
        return {name: bool(given.get(name, True)) for name in self.blocks}

    def _checked_weights(self, weights: str | Mapping[str, float]) -> str | dict[str, float]:
        if not isinstance(weights, Mapping):
            if weights not in _WEIGHT_RULES:
                raise ValueError(
                    f"block_weights={weights!r} is not known. Use {examples(_WEIGHT_RULES)}, or numbers by block name."
                )
            return weights
        self.check_names(weights, "block_weights")
        for name, weight in weights.items():
            if not isinstance(weight, Real) or not 0 < float(weight) < np.inf:
                raise ValueError(f"Block {name!r}: the weight {weight!r} is not possible. Give a positive number.")
        return {name: float(weights.get(name, 1)) for name in self.blocks}

    def _notes_on_join(self) -> list[str]:
        notes = []
        for name, block in self.blocks.items():
            rows = self.rows(name)
            if (rows < 0).any():
                lacking = self.sample_ids[rows < 0]
                notes.append(f"Block {name!r} lacks {counted(len(lacking), 'sample')} ({examples(lacking)}).")
            elif len(rows) < block.shape[0]:
                left = np.delete(block.sample_labels, rows)
                notes.append(
                    f"Block {name!r}: left out {counted(len(left), 'sample')} not in all blocks ({examples(left)})."
                )
        return notes

    def __repr__(self) -> str:
        lines = [f"Omics: {counted(self.n_samples, 'sample')}, {self.join} join, block weights {self.block_weights!r}"]
        lines += [
            f"  {name}: {counted(block.shape[1], 'feature')} from {block.origin}" for name, block in self.blocks.items()
        ]
        if self.covariate_names:
            lines.append(f"  adjusted for {', '.join(self.covariate_names)}")
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def as_omics(data: Any) -> Omics:
    """The data as they are, or a bare mapping with the default preparation."""
    return data if isinstance(data, Omics) else Omics(data)
